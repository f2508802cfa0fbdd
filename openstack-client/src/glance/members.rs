//! The projects that an image is shared with. Glance refuses these calls unless its visibility is `shared`.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::call::{Call, unless};
use crate::{Cloud, Error, ErrorKind};

#[derive(Deserialize)]
struct Members {
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    member_id: String,
}

impl Cloud {
    /// Project ids, whether or not they have accepted the image.
    pub async fn list_members(&self, id: &str) -> Result<Vec<String>, Error> {
        let path = ["images", id, "members"];
        let reply = self.call(Call::new("list_members", "list the image's members", Method::GET, &path)).await?;
        Ok(reply.json::<Members>()?.members.into_iter().map(|member| member.member_id).collect())
    }

    /// Succeeds if the project is a member already.
    pub async fn add_member(&self, id: &str, project: &str) -> Result<(), Error> {
        let path = ["images", id, "members"];
        let call = Call::new("add_member", "share the image", Method::POST, &path).json(json!({"member": project}));
        unless(ErrorKind::Conflict, self.call(call).await)?.map(|reply| reply.json::<Member>()).transpose().map(drop)
    }

    /// Succeeds if the project is no member.
    pub async fn remove_member(&self, id: &str, project: &str) -> Result<(), Error> {
        self.delete("remove_member", "stop sharing the image", &["images", id, "members", project]).await
    }
}
