//! A rename is refused, and Flux has created the object under its new name. The revert must delete that.

use serde_json::{Value, json};

use super::fleet::*;
use crate::volumes::fixture::until_next_second;
use crate::volumes::operator::crd_of;

#[tokio::test]
async fn the_revert_of_a_rename_heals_unless_no_volume_would_keep_the_new_objects_data() {
    let fleet = Fleet::new().await;
    let (it, root) = (&fleet.it, fleet.ks("root"));
    it.plane.apply_all(&[crd_of("objectbucket.io", "ObjectBucketClaim")]).await;
    let called = |name: &str| {
        vec![
            fleet.release(name).build(),
            fleet.database(name),
            fleet.claim(&format!("{name}-files")),
        ]
    };
    let bucket = |name| json!({"apiVersion": "objectbucket.io/v1", "kind": "ObjectBucketClaim", "metadata": {"namespace": it.ns, "name": name}});
    let tree = |objects: &[Value], more: &[Value]| vec![("root", [objects, more].concat())];
    let (old, new) = (called("old"), called("new"));
    fleet.deploy(&tree(&old, &[bucket("old")])).await;
    let uids = fleet.uids(&old).await;

    until_next_second().await;
    fleet.commit(&tree(&new, &[bucket("old")])).await;
    fleet.refused(&root, &old[0]).await;
    fleet.ready(&new[0]).await;
    let written_meanwhile = it.claim_in(&it.ns, "new").await.unwrap();
    if retries_prunes() {
        fleet.says("explain cluster/new", "would go through").await;
        fleet.says("explain cluster/old", "would be refused for Flux").await;
    }

    fleet.deploy(&tree(&old, &[bucket("old")])).await;
    if !retries_prunes() {
        return;
    }
    for object in &new {
        fleet.gone(object).await;
    }
    assert_eq!(fleet.uids(&old).await, uids);
    assert!(written_meanwhile.survives());

    until_next_second().await;
    fleet.commit(&tree(&old, &[bucket("new")])).await;
    fleet.refused(&root, &bucket("old")).await;
    fleet.commit(&tree(&old, &[bucket("old")])).await;
    fleet.refused(&root, &bucket("new")).await;
}
