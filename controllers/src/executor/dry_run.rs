//! What a dry run can find out without writing to Glance or downloading an image.

use std::sync::Arc;

use osimage_openstack::Change;
use osimage_transfer::ErrorKind;

use super::glance::list_owned;
use super::supply::Supply;
use super::{Glance, Request, Services, publisher};
use crate::plan::{
    Action, Desired, Edit, Failure, Input, Load, Memory, Method, ObjectState, Observe, Observed, Record, next_action,
};

/// Fails if the spec names a store that the cloud lacks. Gives a warning if the cloud does not say which it has.
pub async fn check_stores(request: &Request) -> Result<Option<&'static str>, Failure> {
    let (Some(resource), Ok(connection)) = (request.desired.resource(), &request.connection) else { return Ok(None) };
    if resource.stores.is_empty() {
        return Ok(None);
    }
    let Some(available) = connection.glance.stores().await? else {
        return Ok(Some(
            "`stores` is unchecked, because the cloud lists none. If it has a single store, remove `stores`",
        ));
    };
    let missing: Vec<_> = resource.stores.iter().filter(|store| !available.contains(store)).collect();
    if missing.is_empty() {
        return Ok(None);
    }
    Err(Failure::invalid(format!("This cloud lacks the stores {missing:?}; it has {available:?}")))
}

/// Fails unless the URL or one of its mirrors serves the start of an image, of the version that a load would want.
pub async fn check_source(services: &Services, request: &Request) -> Result<(), Failure> {
    let (Some(resource), Ok(access)) = (request.desired.resource(), &request.access) else { return Ok(()) };
    let (namespace, content) = (&request.desired.owner.namespace, &resource.content);
    if content.leader.is_some() {
        return Ok(());
    }
    let release = match content.stated_version() {
        Some(version) => version.into(),
        None => publisher::current_release(services, namespace, content, access, None).await?,
    };
    let slot = services.polls.enqueue(namespace, "");
    slot.granted().await;
    let mut failures = Vec::new();
    for base in [&content.url].into_iter().chain(&content.mirrors) {
        let load = Load {
            fingerprint: content.fingerprint(&release.version),
            version: release.version.clone(),
            label: release.file.as_ref().map(|file| file.label.clone()),
            method: content.method.unwrap_or(Method::File),
            has_fallback: false,
            skips_import: false,
            url: release.url_at(base),
            is_last_mirror: false,
            staged: false,
            may_skip_probe: false,
            known_bad: None,
        };
        let mut supply = Supply::new(content, access, &load);
        supply.fetch_signature(&*services.sources).await.map_err(|error| error.failure)?;
        match services.sources.probe(supply.fetch(&Arc::default())).await {
            Ok(_) => return Ok(()),
            // Glance may have a route to a source that we have none to.
            Err(error) if error.kind() == ErrorKind::Unreachable && load.method == Method::WebDownload => return Ok(()),
            Err(error) => failures.push(Failure::from(error)),
        }
    }
    let message = failures.iter().map(Failure::to_string).collect::<Vec<_>>().join("; ");
    Err(if failures.iter().all(Failure::is_terminal) { Failure::invalid(message) } else { Failure::transient(message) })
}

/// Every change that the planner would make for an object that is leaving, and that has nothing on record.
pub async fn plan_leaving(services: &Services, glance: &dyn Glance, desired: &Desired) -> Result<Vec<Action>, Failure> {
    let mut observed = Observed::new(&glance.scope().await?);
    observed.saw(Observe::Owned, list_owned(glance, &observed.project, &desired.owner).await?);
    let (record, memory, mut changes) = (Record::default(), Memory::default(), Vec::new());
    loop {
        let (timeouts, now) = (services.timeouts, services.now());
        let input = Input {
            desired,
            record: &record,
            observed: &observed,
            memory: &memory,
            source_blocked: None,
            timeouts,
            now,
        };
        let action = next_action(input);
        match &action {
            // All that is left to ask is whether other objects use an image, and without a cluster none does.
            Action::Observe(what) => observed.saw(what.clone(), []),
            Action::Patch { id, changes, .. } if changes[..] == [Change::Protected(false)] => {
                observed.images.entry(id.clone()).and_modify(|image| image.protected = false);
            }
            // Any other change is the last to its image, so the planner is shown the rest without it.
            Action::Patch { id, why: Edit::Prepare, .. } => observed.deleted(id),
            Action::Patch { id, .. } | Action::Delete { id, .. } => {
                observed.deleted(id);
                changes.push(action);
            }
            Action::Finish(result) if result.state == ObjectState::Released => return Ok(changes),
            Action::Finish(result) if let Some(failure) = result.state.failure() => return Err(failure.clone()),
            _ => return Err(Failure::invalid("A dry run cannot tell what would become of these images")),
        }
    }
}
