//! Getting an image for bytes that no checked image holds: create it and start the load.

use std::ops::ControlFlow::{Break, Continue};

use osimage_openstack::{Change, Image};
use osimage_transfer::redact;

use super::content::derive_id;
use super::edit::{managed_keys, metadata_changes, restamp, stamp_changes};
use super::inventory::{Held, Inventory};
use super::memory::{Setback, Tries};
use super::{Edit, Failure, Flow, Kind, Load, Look, Method, Phase, Reason, Removal, Rest, Stamp, State, Step, Version};

impl Inventory<'_> {
    pub fn load(&self, wanted: &str) -> Flow<Rest> {
        let candidate = self.candidate(wanted);
        self.discard_unfinished(candidate)?;
        let tries = self.at.memory.tries_at(wanted);
        let setback = tries.and_then(|tries| tries.setback.as_ref());
        if let Some(held) = candidate {
            match held.phase() {
                Phase::Loaded => self.accept(held, wanted)?,
                Phase::Receiving | Phase::Importing => return self.await_glance(held, setback),
                Phase::Spoiled => self.dispose(held, Removal::Unfinished)?,
                Phase::Empty if self.at.memory.in_doubt.as_deref() == Some(held.id()) => {
                    self.dispose(held, Removal::Unfinished)?;
                }
                Phase::Empty | Phase::Staged => {}
            }
        }
        if let Some(rest) = self.look_for_namesakes(wanted, candidate)? {
            return Continue(rest);
        }
        match setback {
            Some(Setback { failure, retry_at: None, .. }) => return self.give_up(failure, candidate),
            Some(Setback { failure, retry_at, .. }) if *retry_at > Some(self.at.now) => {
                return Continue(Rest::failed(failure.clone()).by(*retry_at));
            }
            _ => {}
        }
        let Some(version) = self.version().filter(|_| self.following().is_none_or(|source| !source.doubted)) else {
            let rest = self.ask_source()?;
            return Continue(match setback {
                Some(setback) if matches!(rest.state, State::Waiting(_)) => Rest::failed(setback.failure.clone()),
                _ => rest,
            });
        };
        let methods = match self.methods(tries)? {
            Ok(methods) => methods,
            Err(failure) => return self.give_up(&failure, candidate),
        };
        match candidate {
            Some(held) => self.start(held, wanted, version, &methods),
            None => Break(self.create(wanted, methods[0])),
        }
    }

    /// The methods still worth trying, best first. Never empty.
    fn methods(&self, tries: Option<&Tries>) -> Flow<Result<Vec<Method>, Failure>> {
        let content = &self.resource.content;
        let imports = [
            content.suits_web_download().then_some(Method::WebDownload),
            (self.owner().kind == Kind::OpenStackImage).then_some(Method::GlanceDirect),
        ];
        let mut methods: Vec<_> = match content.method {
            Some(Method::File) => Vec::new(),
            Some(named) => vec![named],
            None => {
                imports.into_iter().flatten().filter(|m| !tries.is_some_and(|tries| tries.gave_up_on(*m))).collect()
            }
        };
        if !methods.is_empty() {
            self.at.need(Look::ImportMethods)?;
        }
        let offered = &self.at.observed.import_methods;
        methods.retain(|method| offered.iter().any(|name| name == method.as_str()));
        match content.method {
            None | Some(Method::File) => methods.push(Method::File),
            Some(named) if methods.is_empty() => {
                let names: Vec<_> = offered.iter().map(String::as_str).chain(["file"]).collect();
                return Continue(Err(Failure::invalid(format!(
                    "This cloud does not offer the upload method {named}, only {}. Set `uploadMethod: auto`",
                    names.join(", ")
                ))));
            }
            Some(_) => {}
        }
        Continue(Ok(methods))
    }

    fn create(&self, wanted: &str, method: Method) -> Step {
        let counter = self.at.memory.tries_at(wanted).map_or(0, |tries| tries.id_counter);
        let blank = Image { id: derive_id(&self.at.desired.uid, wanted, counter), ..Image::default() };
        let stamp =
            Stamp { keys: managed_keys(self.resource), ..self.stamp_for(wanted, Stamp::new(self.owner().clone())) };
        let mut fields = metadata_changes(&blank, self.resource, &stamp.keys);
        fields.retain(|field| !matches!(field, Change::Protected(_) | Change::Hidden(_)));
        // A look-up by name must find neither two versions nor a web-download that has yet to be checked.
        // ORC cannot unhide, so an `Image` stays in sight in case its user goes back.
        let hide = self.revisions().next().is_some() || method == Method::WebDownload;
        if self.resource.hidden.is_some_and(|hidden| hidden || hide) {
            fields.push(Change::Hidden(true));
        }
        fields.extend(stamp_changes(&blank, &stamp));
        Step::Create { id: blank.id, fingerprint: wanted.to_owned(), fields }
    }

    fn stamp_for(&self, wanted: &str, stamp: Stamp) -> Stamp {
        let source = stamp.source.clone().or_else(|| Some(redact(&self.resource.content.url)));
        Stamp { fingerprint: Some(wanted.to_owned()), source, detached: false, ..stamp }
    }

    fn start(&self, held: &Held<'_>, wanted: &str, version: Version, methods: &[Method]) -> Flow<Rest> {
        let (content, tries) = (&self.resource.content, self.at.memory.tries_at(wanted));
        let staged = held.phase() == Phase::Staged;
        // Only bytes that we staged were verified, and only glance-direct can use them.
        let resumable = held.stamp.fingerprint.is_some()
            && methods[0] == Method::GlanceDirect
            && !tries.is_some_and(|tries| tries.gave_up_on(Method::GlanceDirect));
        if staged && !resumable || !self.has_our_formats(held.image) {
            self.dispose(held, Removal::Unfinished)?;
        }
        let stamp = Stamp { expected_size: None, ..self.stamp_for(wanted, held.stamp.clone()) };
        restamp(held.image, &stamp, Edit::Prepare)?;
        let turn = tries.map_or(0, |tries| tries.failed_urls.len()).min(content.mirrors.len());
        let url = if turn == 0 { &content.url } else { &content.mirrors[turn - 1] };
        let known_bad = tries.and_then(|tries| tries.mismatches.get(url)).filter(|bad| bad.until > self.at.now);
        Break(Step::StartLoad(Box::new(Load {
            id: held.id().to_owned(),
            fingerprint: wanted.to_owned(),
            version,
            method: methods[0],
            has_fallback: methods.len() > 1,
            url: url.clone(),
            is_last_mirror: turn == content.mirrors.len(),
            staged,
            known_bad: known_bad.cloned(),
        })))
    }

    /// Glance is at work on an image with no job of ours behind it, or died while it was.
    fn await_glance(&self, held: &Held<'_>, setback: Option<&Setback>) -> Flow<Rest> {
        let timeouts = self.at.timeouts;
        let nobody_is_sending =
            held.phase() == Phase::Receiving && held.stamp.fingerprint.is_some() && held.stamp.owner == *self.owner();
        let patience = if nobody_is_sending { timeouts.upload.min(timeouts.import) } else { timeouts.import };
        if self.at.age_of(held.image.updated_at) >= patience {
            self.dispose(held, Removal::Unfinished)?;
        }
        let poll = self.at.poll(format!("Waiting for Glance, where the image is {}", held.image.status));
        match setback {
            Some(Setback { failure, retry_at: None, .. }) => self.give_up(failure, Some(held)),
            Some(setback) => Continue(Rest::failed(setback.failure.clone()).by(poll.again)),
            None => Continue(poll),
        }
    }

    /// Leaves nothing behind for a load that cannot work.
    fn give_up(&self, failure: &Failure, candidate: Option<&Held<'_>>) -> Flow<Rest> {
        if let Some(held) = candidate {
            self.dispose(held, Removal::Unfinished)?;
        }
        if self.at.record.scope.is_some() && self.recorded().is_none() && self.kept().next().is_none() {
            return Break(Step::RecordScope(None));
        }
        // The next version of a followed source may be good, and CAPO never forgives a terminal reason.
        let from_source = self.at.memory.tries.setback.as_ref().is_some_and(|setback| setback.from_source);
        let may_heal = from_source && self.resource.content.poll_interval.is_some();
        let reason = if may_heal { Reason::Transient } else { failure.reason };
        Continue(Rest::failed(Failure { reason, ..failure.clone() }))
    }
}
