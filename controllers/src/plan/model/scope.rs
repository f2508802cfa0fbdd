//! A project and region as one string, which is the value of the scope annotation. This is stored format.

use osimage_openstack::Scope;

pub fn scope_name(scope: &Scope) -> String {
    format!("{}/{}", scope.project_id, scope.region)
}

/// A region's name may hold a slash, but a project's id cannot.
pub fn parse_scope_name(name: &str) -> Option<Scope> {
    let (project_id, region) = name.split_once('/')?;
    Some(Scope { project_id: project_id.to_owned(), region: region.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_as_its_scope() {
        for region in ["RegionOne", "", "eu/west"] {
            let scope = Scope { project_id: "0a1b".into(), region: region.into() };
            assert_eq!(parse_scope_name(&scope_name(&scope)), Some(scope));
        }
        assert_eq!(parse_scope_name("0a1b"), None);
    }
}
