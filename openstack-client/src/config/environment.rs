//! Finds a cloud the way the OpenStack CLI does.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::settings::{Files, Settings};
use super::{CloudConfig, yaml};
use crate::Error;

/// The variables that are set and not empty.
pub(super) struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub(super) fn of_process() -> Self {
        let text = std::env::vars_os().filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok()));
        Self(text.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(super) fn config(&self, cloud: Option<&str>, fallback: Option<&str>) -> Result<CloudConfig, Error> {
        let has_variables = self.get("OS_AUTH_URL").is_some();
        let settings = match cloud.or(self.get("OS_CLOUD")).or(fallback.filter(|_| !has_variables)) {
            Some(name) => self.settings_from_files(name)?,
            None if has_variables => {
                let mut settings = Settings::default();
                settings.extend(self.0.iter().filter_map(|(key, value)| Some((key.strip_prefix("OS_")?, &**value))));
                settings
            }
            None => return Err(Error::config("no cloud is chosen; pass --os-cloud, or set OS_CLOUD or OS_AUTH_URL")),
        };
        CloudConfig::new(&settings, |key| settings.get(key).map(|path| read(&self.expand(path))).transpose())
    }

    fn settings_from_files(&self, cloud: &str) -> Result<Settings, Error> {
        let files = Files::load(|stem| match self.find(stem) {
            None if stem == "clouds" => Err(Error::config(
                "found no clouds.yaml in the current folder, ~/.config/openstack or /etc/openstack; \
                 set OS_CLIENT_CONFIG_FILE",
            )),
            found => found.map(|path| read(&path)).transpose(),
        })?;
        let mut settings = files.settings(cloud, self.get("OS_REGION_NAME"))?;
        // Horizon's clouds.yaml leaves the password out.
        if ["password", "application_credential_secret", "token"].iter().all(|key| settings.get(key).is_none()) {
            settings.extend(self.get("OS_PASSWORD").map(|password| ("password", password)));
        }
        Ok(settings)
    }

    fn find(&self, stem: &str) -> Option<PathBuf> {
        let named = match stem {
            "clouds" => self.get("OS_CLIENT_CONFIG_FILE"),
            "secure" => self.get("OS_CLIENT_SECURE_FILE"),
            _ => None,
        };
        let xdg = self.get("XDG_CONFIG_HOME").map(|home| Path::new(home).join("openstack"));
        let usual = ["~/.config/openstack", "/etc/xdg/openstack", "/etc/openstack"].map(|folder| self.expand(folder));
        let folders = [PathBuf::from(".")].into_iter().chain(xdg).chain(usual);
        let mut paths =
            folders.flat_map(|folder| ["yaml", "yml", "json"].map(|end| folder.join(format!("{stem}.{end}"))));
        named.map(|path| self.expand(path)).or_else(|| paths.find(|path| path.is_file()))
    }

    fn expand(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/").zip(self.get("HOME")) {
            Some((rest, home)) => Path::new(home).join(rest),
            None => path.into(),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

/// Stops one byte past the limit, which is enough for the file to be refused.
fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(yaml::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::config(format!("cannot read {}: {error}", path.display())))?;
    Ok(bytes)
}
