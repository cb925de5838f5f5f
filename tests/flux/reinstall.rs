//! Changes for which Flux uninstalls before it installs.

use helmfence_harness::{HelmRelease, eventually, oci_repository, oci_url};
use serde_json::{Value, json};

use crate::flux::fixture::*;

#[tokio::test]
async fn another_chart_is_refused_in_the_spec_and_through_another_reference() {
    let it = Fixture::strict().await;
    let db = it.install(it.db()).await;
    let claim = it.claim().await;
    it.plane
        .apply_all(&[
            oci_repository(&it.ns, "same", "app"),
            oci_repository(&it.ns, "other", "mysql"),
        ])
        .await;
    let refer = |name| json!({"chart": null, "chartRef": {"kind": "OCIRepository", "name": name}});
    let folder =
        json!({"spec": {"chart": "./app", "sourceRef": {"kind": "GitRepository", "name": "git"}}});
    let write = async |spec: Value| it.admin.merge_patch(&db, json!({"spec": spec})).await;
    for (spec, words) in [
        (json!({"chart": {"spec": {"chart": "mysql"}}}), "its chart from app to mysql"),
        (refer("other"), "its chart from app to mysql"),
        (refer("missing"), "cannot be told"),
        (json!({"chart": folder}), "cannot be told"),
    ] {
        let refusal = write(spec).await.refused();
        assert!(refusal.contains("[target-changed]") && refusal.contains(words), "{refusal}");
    }
    assert_eq!(write(refer("same")).await.warnings, [""; 0]);
    it.settle(&db).await;
    assert_eq!(it.claim().await, claim);

    it.paste(&write(refer("other")).await.refused(), "do it anyway").await.ok();
    it.settle(&db).await;
    assert_ne!(it.claim().await, claim);
}

#[tokio::test]
async fn another_chart_is_refused_through_the_source_in_use_and_no_other_change_to_it() {
    let it = Fixture::strict().await;
    let helm_chart = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "HelmChart",
        "metadata": {"namespace": it.ns, "name": "chart"},
        "spec": {"interval": "1h", "chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "registry"}},
    });
    let registry = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "HelmRepository",
        "metadata": {"namespace": it.ns, "name": "registry"},
        "spec": {"type": "oci", "url": oci_url("charts"), "insecure": true},
    });
    it.plane.apply_all(&[registry]).await;
    for (name, source, field, same, other) in [
        (
            "db",
            oci_repository(&it.ns, "chart", "app"),
            "url",
            &*oci_url("mirror/app"),
            &*oci_url("mirror/mysql"),
        ),
        ("web", helm_chart, "chart", "mirror/app", "mysql"),
    ] {
        it.plane.apply_all(std::slice::from_ref(&source)).await;
        let release =
            HelmRelease::new(&it.ns, name).claim(name).chart_ref(text(&source["kind"]), "chart");
        let release = it.install(release).await;
        let claim = it.claim_in(&it.ns, name).await;
        let write = |value: &str| it.admin.patch_object(&source, &json!({"spec": {field: value}}));
        let refusal = eventually("the cache has the release", || async {
            Some(write(other).dry_run().await).filter(|reply| reply.code == 403)
        })
        .await
        .refused();
        assert!(
            refusal.contains(&format!(
                "{}/{name} changes its chart from app to mysql, through",
                it.ns
            ))
        );

        assert_eq!(write(same).await.warnings, [""; 0]);
        it.settle(&release).await;
        assert_eq!(it.claim_in(&it.ns, name).await, claim);
        it.paste(&refusal, "do it anyway").await.ok();
        eventually("Flux reinstalls", || async {
            it.settle(&release).await;
            it.claim_in(&it.ns, name).await != claim
        })
        .await;
    }
}

#[tokio::test]
async fn a_release_that_was_renamed_behind_a_hold_stays_held_until_it_is_changed_back() {
    let it = Fixture::labelled().await;
    let db = it.install(it.db()).await;
    let claim = it.claim().await;
    it.hold().await;
    it.set(&db, json!({"releaseName": "pg"})).await;
    let _flux = it.flux.run(&it.ns).await;

    assert_ends(&it.run("status").await, 0, &["reinstall pending"]);
    let report = it.explain().await;
    assert!(cause(&report, "reinstall-pending").contains("It deletes PersistentVolumeClaim"));
    assert!(!report["ways"].to_string().contains("Keeps the workloads. Flux then applies"));
    for line in [
        "resume db --hold freeze --dry-run",
        "resume db --hold freeze",
        "resume --all --holder helmfence-hold/freeze",
        "rollout --hold freeze --dry-run",
        "rollout --hold freeze",
    ] {
        assert_ends(&it.run(line).await, 1, &["--reinstall", "with its volumes"]);
    }
    assert_eq!(it.get(&db).await["spec"]["suspend"], true);

    it.paste(&it.run("resume db --hold freeze").await.stdout, "change it back").await.ok();
    it.run("rollout --hold freeze").await.ok();
    assert_eq!(it.claim().await, claim);
}

#[tokio::test]
async fn with_the_flag_or_by_a_plain_resume_the_reinstall_happens_with_a_warning() {
    for line in ["resume db --hold freeze --reinstall", "rollout --hold freeze --reinstall", ""] {
        let it = Fixture::labelled().await;
        it.plane.apply_all(&[oci_repository(&it.ns, "chart", "app")]).await;
        let db = it.install(it.db().chart_ref("OCIRepository", "chart")).await;
        let claim = it.claim().await;
        match line {
            "" => it.set(&db, json!({"suspend": true})).await,
            _ => drop(it.hold().await),
        }
        it.plane.apply_all(&[oci_repository(&it.ns, "chart", "mysql")]).await;
        assert_ends(&it.run("status").await, 0, &["reinstall pending"]);
        let _flux = it.flux.run(&it.ns).await;

        match line {
            "" => it.set(&db, json!({"suspend": null})).await,
            _ => assert_ends(
                &it.run(line).await,
                0,
                &["Warning: helmfence: [resumed-into-reinstall]"],
            ),
        }
        assert!(
            text(&it.record("resumed-into-reinstall").await["reason"])
                .contains("from app to mysql")
        );
        eventually("the claim is replaced", || async { it.claim().await != claim }).await;
    }
}

#[tokio::test]
async fn nothing_is_uninstalled_in_the_new_target_namespace_until_it_is_changed_back() {
    let (it, there) = (Fixture::labelled().await, Fixture::labelled().await);
    let db = it.install(it.db()).await;
    there.install(HelmRelease::new(&there.ns, "other").claim("data")).await;
    let others = there.claim().await;
    it.hold().await;
    let moved = it.admin.merge_patch(&db, json!({"spec": {"targetNamespace": there.ns}})).await;
    assert!(
        moved.warns(&format!("uninstalls in the new target namespace {}", there.ns)),
        "{moved}"
    );
    let _flux = it.flux.run(&it.ns).await;

    let hit = format!("PersistentVolumeClaim {0}/data (of HelmRelease {0}/other)", there.ns);
    let report = it.explain().await;
    if is_flux_2_10() {
        assert!(!report.to_string().contains("objects-shared"), "{report:#}");
    } else {
        assert!(cause(&report, "objects-shared").contains(&hit));
    }
    assert_ends(
        &it.run("teardown db --yes --suspended=uninstall").await,
        1,
        &["To change it back"],
    );
    let refused = it.run("uninstall db --yes").await;
    assert_ends(&refused, 1, &["another targetNamespace", "Nothing was changed"]);

    it.paste(&refused.stderr, "change it back").await.ok();
    it.run("uninstall db --yes").await.ok();
    assert_eq!((it.claim().await, there.claim().await), (None, others));
}

#[tokio::test]
async fn what_a_change_of_the_target_namespace_leaves_behind_is_an_orphan() {
    let (it, there) = (Fixture::labelled().await, Fixture::labelled().await);
    let db = it.install(it.db()).await;
    it.set(&db, json!({"targetNamespace": there.ns})).await;
    assert!(it.admin.delete(&db).dry_run().await.warns("[uninstall-misdirected]"));
    it.settle(&db).await;
    let new = there.claim().await;

    let found = it.run("orphans -o json").await;
    let [orphan] = &found.json()["orphans"].as_array().unwrap().clone()[..] else {
        panic!("{found}")
    };
    assert_eq!((found.code, &orphan["helmReleaseExists"]), (1, &json!(true)));
    there.run("orphans").await.ok();
    it.follow(orphan, "remove it").await;
    assert!(it.claim().await.is_none() && new.is_some() && there.claim().await == new);
    assert!(it.flux.storage_exists(&db).await);
}

#[tokio::test]
async fn a_held_release_whose_source_is_missing_stays_held_until_the_source_is_back() {
    let it = Fixture::new().await;
    let source = [oci_repository(&it.ns, "chart", "app")];
    it.plane.apply_all(&source).await;
    let db = it.install(it.db().chart_ref("OCIRepository", "chart")).await;
    let data = it.claim().await;
    it.hold().await;
    it.admin.kubectl(&["delete", "ocirepository", "chart", "-n", &it.ns]).await.ok();

    let missing = format!("OCIRepository {}/chart, is missing", it.ns);
    for line in ["resume db --hold freeze", "rollout --hold freeze"] {
        let refused = it.run(line).await;
        assert_ends(&refused, 1, &[&missing]);
        assert!(!refused.to_string().contains("changes its chart"), "{refused}");
    }
    assert!(cause(&it.explain().await, "chart-source-missing").contains(&missing));
    assert_ends(&it.run("status").await, 0, &["chart source missing"]);

    it.plane.apply_all(&source).await;
    it.run("resume db --hold freeze").await.ok();
    it.settle(&db).await;
    assert_eq!(it.claim().await, data);
}
