use http::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Clouds, Glance, Lab, REGION, json_of, succeed, text};

/// A project with one member, of the same name, in the default domain.
#[derive(Clone)]
pub struct Project {
    lab: Lab,
    pub id: String,
    pub name: String,
    pub user_id: String,
    pub password: String,
}

pub struct ApplicationCredential {
    pub id: String,
    pub name: String,
    pub secret: String,
    pub clouds: Clouds,
}

/// Keystone under one token.
struct Keystone<'a> {
    lab: &'a Lab,
    token: String,
}

impl Keystone<'_> {
    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let url = format!("{}/v3{path}", self.lab.keystone_url);
        self.lab.http.request(method, url).header("x-auth-token", &self.token)
    }

    async fn create(&self, kind: &str, fields: Value) -> String {
        let reply = json_of(self.request(Method::POST, &format!("/{kind}s")).json(&json!({kind: fields}))).await;
        text(&reply[kind]["id"])
    }

    async fn ids(&self, kind: &str, query: &str) -> Vec<String> {
        let reply = json_of(self.request(Method::GET, &format!("/{kind}?{query}"))).await;
        reply[kind].as_array().unwrap().iter().map(|each| text(&each["id"])).collect()
    }

    /// A project that is given any endpoints sees only those, so tests do not see each other's regions.
    async fn show_endpoint(&self, project: &str, endpoint: &str) {
        succeed(self.request(Method::PUT, &format!("/OS-EP-FILTER/projects/{project}/endpoints/{endpoint}"))).await;
    }
}

fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", uuid::Uuid::new_v4().simple())
}

impl Lab {
    /// A new, empty project.
    pub async fn project(&self) -> Project {
        let (name, password) = (unique("test"), unique("password"));
        let user = json!({"name": name, "password": password, "domain_id": "default"});
        let user_id = self.admin().await.create("user", user).await;
        let id = self.create_project(&name, &user_id).await;
        Project { lab: self.clone(), id, name, user_id, password }
    }

    /// Returns the id of a new project, of which the user is a member.
    async fn create_project(&self, name: &str, user_id: &str) -> String {
        static MEMBER_AND_ENDPOINTS: OnceCell<(Vec<String>, Vec<String>)> = OnceCell::const_new();
        let admin = self.admin().await;
        let region = format!("region_id={REGION}");
        let look_up = async || (admin.ids("roles", "name=member").await, admin.ids("endpoints", &region).await);
        let (roles, endpoints) = MEMBER_AND_ENDPOINTS.get_or_init(look_up).await;
        let id = admin.create("project", json!({"name": name, "domain_id": "default"})).await;
        let member = &roles[0];
        succeed(admin.request(Method::PUT, &format!("/projects/{id}/users/{user_id}/roles/{member}"))).await;
        for endpoint in endpoints {
            admin.show_endpoint(&id, endpoint).await;
        }
        id
    }

    /// Glance as the administrator, who may make images public.
    pub async fn admin_glance(&self) -> Glance {
        Glance::new(self, self.admin().await.token, None)
    }

    pub async fn revoke(&self, token: &str) {
        succeed(self.admin().await.request(Method::DELETE, "/auth/tokens").header("x-subject-token", token)).await;
    }

    /// One login serves all the tests of a process.
    async fn admin(&self) -> Keystone<'_> {
        static TOKEN: OnceCell<String> = OnceCell::const_new();
        let token = TOKEN.get_or_init(async || self.log_in("admin", "secret").await.token).await;
        Keystone { lab: self, token: token.clone() }
    }

    async fn log_in(&self, name: &str, password: &str) -> Keystone<'_> {
        let domain = json!({"id": "default"});
        let user = json!({"name": name, "domain": domain, "password": password});
        let body = json!({"auth": {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"name": name, "domain": domain}},
        }});
        let reply = succeed(self.http.post(format!("{}/v3/auth/tokens", self.keystone_url)).json(&body)).await;
        Keystone { lab: self, token: reply.headers()["x-subject-token"].to_str().unwrap().into() }
    }
}

impl Project {
    /// Logs in by password.
    pub fn clouds(&self) -> Clouds {
        let auth = json!({
            "username": self.name, "password": self.password, "user_domain_name": "Default",
            "project_name": self.name, "project_domain_name": "Default",
        });
        Clouds::new(&self.lab.keystone_url, auth)
    }

    /// A new token, scoped to the project.
    pub async fn token(&self) -> String {
        self.lab.log_in(&self.name, &self.password).await.token
    }

    pub async fn glance(&self) -> Glance {
        Glance::new(&self.lab, self.token().await, Some(self.id.clone()))
    }

    pub async fn application_credential(&self) -> ApplicationCredential {
        let (name, secret) = (unique("credential"), unique("secret"));
        let user = self.lab.log_in(&self.name, &self.password).await;
        let request = user.request(Method::POST, &format!("/users/{}/application_credentials", self.user_id));
        let reply = json_of(request.json(&json!({"application_credential": {"name": name, "secret": secret}}))).await;
        let id = text(&reply["application_credential"]["id"]);
        let auth = json!({"application_credential_id": id, "application_credential_secret": secret});
        let clouds = Clouds::new(&self.lab.keystone_url, auth).set("auth_type", "v3applicationcredential");
        ApplicationCredential { id, name, secret, clouds }
    }

    /// Gives the project's user the role `admin`. Call it before the user logs in.
    pub async fn make_admin(&self) {
        let admin = self.lab.admin().await;
        let role = &admin.ids("roles", "name=admin").await[0];
        let grant = format!("/projects/{}/users/{}/roles/{role}", self.id, self.user_id);
        succeed(admin.request(Method::PUT, &grant)).await;
    }

    /// Gives the project's name to a new project, so that the same credentials point there.
    pub async fn replace(&mut self) {
        let request = self.lab.admin().await.request(Method::PATCH, &format!("/projects/{}", self.id));
        succeed(request.json(&json!({"project": {"name": unique("former")}}))).await;
        self.id = self.lab.create_project(&self.name, &self.user_id).await;
    }

    /// Also revokes the user's tokens, including any issued within the same second.
    pub async fn set_password(&mut self, password: &str) {
        let request = self.lab.admin().await.request(Method::PATCH, &format!("/users/{}", self.user_id));
        succeed(request.json(&json!({"user": {"password": password}}))).await;
        self.password = password.into();
    }

    /// Adds a region with these Glance endpoints to the project's catalog, and returns its name.
    pub async fn add_region(&self, public_url: &str, internal_url: &str) -> String {
        let admin = self.lab.admin().await;
        let region = admin.create("region", json!({"id": unique("region")})).await;
        let service = &admin.ids("services", "type=image").await[0];
        for (interface, url) in [("public", public_url), ("internal", internal_url)] {
            let fields = json!({"service_id": service, "interface": interface, "url": url, "region_id": region});
            admin.show_endpoint(&self.id, &admin.create("endpoint", fields).await).await;
        }
        region
    }
}
