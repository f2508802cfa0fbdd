//! The objects that install the controller. `config/` is generated from them.

mod rbac;
mod workload;

use serde_json::{Value, json};

use crate::{
    crds,
    enums::string_enums,
    names::{APP, label},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const OWN_NAMESPACE: &str = "osimage-system";

string_enums! {
    /// A way to install. `Default` brings both CRDs and watches every namespace. `BesideOrc` leaves the `Image` CRD to
    /// ORC. `SingleNamespace` runs in an existing namespace and can read no other.
    #[derive(Default)]
    pub enum Variant { #[default] Default = "default", BesideOrc = "beside-orc", SingleNamespace = "single-namespace" }
}

impl Variant {
    pub const ALL: [Self; 3] = [Self::Default, Self::BesideOrc, Self::SingleNamespace];
}

/// What to install.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Options {
    pub variant: Variant,
    /// Where the controller runs.
    pub namespace: String,
    /// The container image. None is published, so the default names a local build.
    pub image: String,
    pub crds_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        let image = format!("localhost/{APP}:{VERSION}");
        Self { variant: Variant::Default, namespace: OWN_NAMESPACE.into(), image, crds_only: false }
    }
}

/// Why [`render`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0:?} is not a namespace name: use up to 63 lower-case letters, digits and inner dashes")]
    Namespace(String),
    #[error("{0:?} is not an image reference, such as registry.example.com/osimage:{VERSION}")]
    Image(String),
    #[error("cannot write YAML: {0}")]
    Yaml(String),
}

/// The install manifests as YAML documents, each after a `---` line, CRDs first.
pub fn render(options: &Options) -> Result<String, Error> {
    if !crate::validate::is_namespace_name(&options.namespace) {
        return Err(Error::Namespace(options.namespace.clone()));
    }
    if options.image.is_empty() || !options.image.chars().all(|c| c.is_ascii_graphic()) {
        return Err(Error::Image(options.image.clone()));
    }
    let [ours, orcs] = crds();
    let mut objects = vec![json!(ours)];
    if options.variant != Variant::BesideOrc {
        objects.push(json!(orcs));
    }
    if !options.crds_only {
        objects.extend(namespace(options));
        objects.extend(rbac::objects(options));
        objects.extend(workload::objects(options));
    }
    objects.into_iter().map(document).collect()
}

fn namespace(options: &Options) -> Option<Value> {
    let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": options.namespace}});
    // Any other namespace may hold pods that are not ours to restrict.
    if options.namespace == OWN_NAMESPACE {
        namespace["metadata"]["labels"] = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    }
    // A tenant's namespace must not go when these manifests are deleted.
    (options.variant != Variant::SingleNamespace).then_some(namespace)
}

fn selector() -> Value {
    json!({"app.kubernetes.io/name": APP, "app.kubernetes.io/instance": APP})
}

fn add_labels(object: &mut Value) {
    let labels = &mut object["metadata"]["labels"];
    for key in ["app.kubernetes.io/name", "app.kubernetes.io/instance", label::PART_OF, label::MANAGED_BY] {
        labels[key] = APP.into();
    }
    labels["app.kubernetes.io/version"] = VERSION.into();
}

/// Kubernetes' types hold schema bounds as floats, which would be written as `1.0`.
fn write_bounds_as_integers(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(write_bounds_as_integers),
        Value::Array(items) => items.iter_mut().for_each(write_bounds_as_integers),
        _ => {
            if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0) {
                *value = json!(whole as i64);
            }
        }
    }
}

fn document(mut object: Value) -> Result<String, Error> {
    add_labels(&mut object);
    write_bounds_as_integers(&mut object);
    let style = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let yaml = serde_saphyr::to_string_with_options(&object, style).map_err(|error| Error::Yaml(error.to_string()))?;
    Ok(format!("---\n{yaml}"))
}
