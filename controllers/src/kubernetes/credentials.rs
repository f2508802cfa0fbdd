//! Joins an object's spec to the Secrets and the leader that it names.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use osimage_api::latest::{CloudCredentialsRef, OpenStackImageSpec};
use osimage_api::names::annotation;

use super::Context;
use super::following::Following;
use super::object::Object;
use super::secrets::{Data, Purpose, Subscription};
use crate::executor::{Connection, Notice, Request, SourceAccess, Waker};
use crate::plan::{Area, Desired, Failure, ObjectState, Wait};

#[derive(Default)]
pub struct Credentials {
    cloud: Option<Subscription>,
    /// The source's Secret, which for a follower is that of its leader's cloud.
    source: Option<Subscription>,
    keys: Option<Subscription>,
    following: Option<Box<Following>>,
    last_connection: Option<Arc<Connection>>,
    /// The cloud's warnings as they were last seen.
    warnings: Option<Arc<[String]>>,
}

/// One object's means of reading its Secrets.
struct Reader<'a> {
    context: &'a Context,
    object: &'a Object,
    waker: &'a Waker,
    /// Takes in whatever the request is made from.
    revision: DefaultHasher,
}

impl Credentials {
    /// This is apart from the rest, so that an object whose spec cannot be read still holds its Secret.
    pub fn hold_cloud_secret(&mut self, context: &Context, object: &Object, waker: &Waker) {
        let reader = Reader { context, object, waker, revision: DefaultHasher::new() };
        reader.subscribe(&mut self.cloud, object.secret_name.as_ref(), Purpose::Cloud(object.kind));
    }

    pub async fn request(
        &mut self,
        context: &Context,
        object: &Object,
        spec: &OpenStackImageSpec,
        mut desired: Desired,
        waker: &Waker,
    ) -> kube::Result<Request> {
        let mut reader = Reader { context, object, waker, revision: DefaultHasher::new() };
        let annotations = [annotation::RETRY, annotation::SOLE_OWNER].map(|name| object.annotations.get(name));
        (object.generation, object.deleting, annotations).hash(&mut reader.revision);

        let reference = &spec.cloud_credentials_ref;
        let secret = reader.read(self.cloud.as_ref(), &reference.secret_name).await?;
        let connection =
            secret.and_then(|data| self.connect(context, object, reference, &data).map_err(ObjectState::Failed));
        let connection = match (connection, &self.last_connection) {
            // `clusterctl move` may delete the Secret before the object, whose images still have to be marked as moved.
            (Err(_), Some(last)) if object.is_moved() => Ok(last.clone()),
            (connection, _) => connection,
        };
        self.last_connection = connection.as_ref().ok().or(self.last_connection.as_ref()).cloned();
        self.following = None;
        let access = match desired.leader().map(str::to_owned) {
            Some(leader) => Box::pin(self.reach_leader(&mut reader, &leader, &mut desired)).await?,
            None if desired.resource().is_some_and(|resource| resource.content.reads_files()) => {
                let message =
                    "file: URLs work only in `osimage load`. Put the file on a web server, in S3 or in a registry";
                Err(ObjectState::Failed(Failure::invalid(message)))
            }
            None => self.reach_publisher(&mut reader, spec).await?,
        };
        let credentials_origin = format!("cloud {:?} in Secret/{}", reference.cloud_name, reference.secret_name);
        Ok(Request { desired, connection, credentials_origin, access, revision: reader.revision.finish() })
    }

    async fn reach_publisher(
        &mut self,
        reader: &mut Reader<'_>,
        spec: &OpenStackImageSpec,
    ) -> kube::Result<Result<SourceAccess, ObjectState>> {
        let download = spec.resource.as_ref().and_then(|resource| Some(&resource.content.as_ref()?.download));
        let source = download.and_then(|download| Some(&download.secret_ref.as_ref()?.name));
        let keys = download.and_then(|download| Some(&download.signature.as_ref()?.secret_ref.as_ref()?.name));
        reader.subscribe(&mut self.source, source, Purpose::Source);
        reader.subscribe(&mut self.keys, keys, Purpose::Keys);
        let mut access = Ok(SourceAccess::default());
        if let Some(name) = source {
            let secret = reader.read(self.source.as_ref(), name).await?;
            access = secret.and_then(|data| {
                SourceAccess::from_secret(name, &data.values)
                    .map_err(|it| ObjectState::Failed(it.in_area(Area::Source)))
            });
        }
        if let Some(name) = keys {
            let secret = reader.read(self.keys.as_ref(), name).await?;
            access = access.and_then(|access| Ok(SourceAccess { keys: Some(secret?.values.clone()), ..access }));
        }
        Ok(access)
    }

    /// Also tells `desired` what the leader serves.
    async fn reach_leader(
        &mut self,
        reader: &mut Reader<'_>,
        name: &str,
        desired: &mut Desired,
    ) -> kube::Result<Result<SourceAccess, ObjectState>> {
        let Reader { context, object, waker, .. } = *reader;
        self.keys = None;
        let following = self.following.insert(Box::new(Following::new(context, object)));
        let (leader, image) = match following.find(context, object, name, waker).await? {
            Ok(found) => found,
            Err(state) => {
                format!("{state:?}").hash(&mut reader.revision);
                self.source = None;
                return Ok(Err(state));
            }
        };
        image.hash(&mut reader.revision);
        desired.follow(image);
        let Ok(OpenStackImageSpec { cloud_credentials_ref: reference, .. }) = &leader.spec() else {
            return Ok(Err(ObjectState::Waiting(Wait::LeaderImage(name.to_owned()))));
        };
        (&reference.cloud_name, &reference.region_name).hash(&mut reader.revision);
        reader.subscribe(&mut self.source, Some(&reference.secret_name), Purpose::Source);
        let secret = reader.read(self.source.as_ref(), &reference.secret_name).await?;
        Ok(secret.and_then(|data| match data.connect(&context.controller.services, reference) {
            Ok(cloud) => Ok(SourceAccess::to_leader(cloud.connection)),
            Err(failure) => {
                let message = format!("Cannot use the credentials of OpenStackImage {name}: {failure}");
                Err(ObjectState::Failed(Failure::transient(message).in_area(Area::Source)))
            }
        }))
    }

    fn connect(
        &mut self,
        context: &Context,
        object: &Object,
        reference: &CloudCredentialsRef,
        secret: &Data,
    ) -> Result<Arc<Connection>, Failure> {
        let cloud = secret.connect(&context.controller.services, reference)?;
        let is_news = match self.warnings.replace(cloud.warnings.clone()) {
            Some(before) => before != cloud.warnings,
            // A restart does not repeat them for every object that already has its image.
            None => !object.record().may_have_images(),
        };
        if is_news {
            for warning in cloud.warnings.iter() {
                let message = format!("Secret/{}: {warning}", reference.secret_name);
                context.events.record(object, Notice::warning("CloudSettings", message));
            }
        }
        Ok(cloud.connection)
    }
}

impl Reader<'_> {
    fn subscribe(&self, subscription: &mut Option<Subscription>, name: Option<&String>, purpose: Purpose) {
        if subscription.as_ref().map(|subscription| &subscription.key.1) != name {
            *subscription = name.map(|name| {
                let key = (self.object.key.0.clone(), name.clone());
                self.context.secrets.subscribe(key, (self.object.uid.clone(), purpose), self.waker.clone())
            });
        }
    }

    async fn read(
        &mut self,
        secret: Option<&Subscription>,
        name: &str,
    ) -> kube::Result<Result<Arc<Data>, ObjectState>> {
        let data = match secret {
            Some(secret) => secret.read(self.context.cluster()).await?,
            None => None,
        };
        data.as_ref().map(|data| data.digest).hash(&mut self.revision);
        Ok(data.ok_or_else(|| ObjectState::Waiting(Wait::Secret(name.to_owned()))))
    }
}
