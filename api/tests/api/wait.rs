use std::time::Duration;

use kube::{Api, api::DeleteParams};
use osimage_api::{ImageKind, OpenStackImage, WaitError, orc, wait_until_available};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    cases::ID,
    cluster::{Cluster, Kind},
};

const DEADLINE: Duration = Duration::from_secs(60);

fn status(available: &str, reason: &str, generation: i64) -> Value {
    let condition = |type_, status| {
        json!({
            "type": type_, "status": status, "reason": reason, "message": "the cause",
            "observedGeneration": generation, "lastTransitionTime": "2026-01-02T03:04:05Z",
        })
    };
    json!({"id": ID, "conditions": [condition("Available", available), condition("Progressing", "False")]})
}

/// Starts to wait before the object exists, then takes it through `statuses`.
async fn outcome<K: ImageKind>(kind: Kind, statuses: &[Value]) -> Result<String, WaitError> {
    let cluster = Cluster::new().await;
    let waiting = wait_until_available(Api::<K>::namespaced(cluster.client.clone(), &cluster.namespace), "image");
    let writing = async {
        let mut object = kind.object(&json!({}));
        object["metadata"]["name"] = "image".into();
        object = cluster.create(&object).await;
        for status in statuses {
            object["status"] = status.clone();
            object = cluster.replace(&object, "/status").await.unwrap();
        }
    };
    tokio::join!(timeout(DEADLINE, waiting), writing).0.unwrap()
}

async fn waits_for_a_final_state<K: ImageKind>(kind: Kind) {
    let (transient, stale) = (status("False", "TransientError", 1), status("False", "InvalidConfiguration", 0));
    assert_eq!(outcome::<K>(kind, &[transient.clone(), stale, status("True", "Success", 1)]).await.unwrap(), ID);
    assert_eq!(outcome::<K>(kind, &[status("True", "InvalidConfiguration", 1)]).await.unwrap(), ID);
    for reason in ["InvalidConfiguration", "UnrecoverableError"] {
        let error = outcome::<K>(kind, &[transient.clone(), status("False", reason, 1)]).await.unwrap_err();
        assert_eq!(error.to_string(), format!("{reason}: the cause"));
    }
}

#[tokio::test]
async fn on_an_openstack_image() {
    waits_for_a_final_state::<OpenStackImage>(Kind::Ours).await;
}

#[tokio::test]
async fn on_an_orc_image() {
    waits_for_a_final_state::<orc::Image>(Kind::Orc).await;
}

#[tokio::test]
async fn deletion_ends_the_wait() {
    let cluster = Cluster::new().await;
    let api = Api::<OpenStackImage>::namespaced(cluster.client.clone(), &cluster.namespace);
    let mut object = Kind::Ours.object(&json!({}));
    object["metadata"]["name"] = "image".into();
    // Nothing tells when the watch has begun, so the object comes and goes until it has.
    let deleting = async {
        loop {
            cluster.create(&object).await;
            api.delete("image", &DeleteParams::default()).await.unwrap();
        }
    };
    tokio::select! {
        outcome = timeout(DEADLINE, wait_until_available(api.clone(), "image")) => {
            assert!(matches!(outcome, Ok(Err(WaitError::Deleted))), "{outcome:?}");
        }
        never = deleting => never,
    }
}

#[tokio::test]
async fn a_refusal_ends_the_wait() {
    let mut config = crate::cluster::config().await;
    config.auth_info.impersonate = Some("nobody".into());
    let api = Api::<OpenStackImage>::namespaced(config.try_into().unwrap(), "default");
    let error = timeout(DEADLINE, wait_until_available(api, "image")).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("forbidden"), "{error}");
}
