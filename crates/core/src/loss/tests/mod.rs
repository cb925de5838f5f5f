//! Each test is one story in one namespace.

mod seeded;
mod world;

use serde_json::{Value, json};
use world::{World, db, of_db};

use super::{Ambiguity, Wish};
use crate::prelude::*;
use crate::restore::{Plan, Request};
use crate::secrets::Cause;
use crate::volumes::fixture::*;
use crate::volumes::{NoLoss, marks};

const HOUR: i64 = 3600;
const NOTHING: [&str; 0] = [];

fn reason(world: &World, volume: &str) -> Option<NoLoss> {
    world.losses().claims.iter().find(|lost| lost.kept.volume == volume).unwrap().kept.no_loss
}

fn volumes_in_use(world: &World) -> Vec<&str> {
    world.here.claims.values().filter_map(|claim| claim.volume_name()).collect()
}

/// The StatefulSet `db`, and the volumes of its members.
fn with_set<const N: usize>() -> (World, [String; N]) {
    let mut world = World::new();
    world.here.stateful_sets = vec![stateful_set("db", &["data"])];
    let volumes = start_members(&mut world);
    (world, volumes)
}

fn start_members<const N: usize>(world: &mut World) -> [String; N] {
    std::array::from_fn(|ordinal| {
        world.wait(5);
        world.create_claim(&format!("data-db-{ordinal}"), &json!({}))
    })
}

fn owned_by_database(uid: &str) -> Value {
    json!({"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Database", "name": "pg", "uid": uid}]})
}

/// The release `db`, with the claim `data` and the Secret `auth`.
fn install(world: &mut World) -> String {
    world.wait(5);
    world.releases = vec![db().into()];
    world.create_secret("auth", &of_db());
    world.create_claim("data", &of_db())
}

fn uninstall(world: &mut World) {
    world.wait(5);
    world.delete_secret("auth", Cause::Uninstall);
    world.delete_all_claims();
    world.releases.clear();
}

#[test]
fn a_member_that_went_is_part_of_the_loss_only_if_its_peers_follow_within_the_hour() {
    for (later, expected) in [(HOUR / 2, None), (2 * HOUR, Some(NoLoss::ScaledDown))] {
        let (mut world, [_, second]) = with_set();
        world.delete_claim("data-db-1");
        assert_eq!(reason(&world, &second), Some(NoLoss::ScaledDown));
        world.wait(later);
        world.delete_claim("data-db-0");
        assert_eq!(reason(&world, &second), expected);
    }
}

#[test]
fn a_set_that_was_lost_and_began_anew_while_the_keeper_was_down_is_a_loss() {
    let (mut world, lost) = with_set::<3>();
    world.is_keeper_up = false;
    world.delete_all_claims();
    start_members::<3>(&mut world);
    assert_eq!(world.advised(), ["StatefulSet apps/db"]);
    world.is_keeper_up = true;
    world.wait(2 * HOUR);
    world.follow_advice();
    assert_eq!(volumes_in_use(&world), lost);
}

#[test]
fn a_replica_that_was_rebuilt_while_the_keeper_was_down_is_no_loss() {
    let (mut world, [first, _]) = with_set();
    world.is_keeper_up = false;
    world.delete_claim("data-db-0");
    start_members::<1>(&mut world);
    assert_eq!(reason(&world, &first), Some(NoLoss::Rebuilt));
    world.is_keeper_up = true;
    world.wait(1);
    assert_eq!(
        marks::saved_claim(&world.here.volumes[&first]).unwrap().no_loss,
        Some(NoLoss::Rebuilt)
    );
}

#[test]
fn an_operators_replica_that_is_rebuilt_under_another_name_is_no_loss() {
    let mut world = World::new();
    let [_, second] =
        ["pg-1", "pg-2"].map(|name| world.create_claim(name, &owned_by_database("a")));
    world.delete_claim("pg-2");
    world.wait(5);
    world.create_claim("pg-3", &owned_by_database("a"));
    world.delete_claim("pg-1");
    assert_eq!((reason(&world, &second), world.advised()), (Some(NoLoss::Rebuilt), vec![]));
}

#[test]
fn a_database_with_gaps_in_its_numbers_gets_its_old_set_and_none_of_the_new() {
    let mut world = World::new();
    let lost = ["pg-2", "pg-4"].map(|name| world.create_claim(name, &owned_by_database("a")));
    world.delete_all_claims();
    world.wait(5);
    let _empty = ["pg-1", "pg-2"].map(|name| world.create_claim(name, &owned_by_database("b")));
    assert_eq!(world.advised(), ["Database apps/pg"]);
    world.follow_advice();
    assert_eq!(volumes_in_use(&world), lost);
}

#[test]
fn of_several_volumes_the_oldest_is_the_data_unless_another_was_in_use_for_an_hour() {
    for (time, is_clear) in [(HOUR / 2, true), (2 * HOUR, false)] {
        let mut world = World::new();
        let first = install(&mut world);
        uninstall(&mut world);
        let second = install(&mut world);
        let password = world.password("auth");
        world.wait(time);
        uninstall(&mut world);
        match world.losses().choose(&db(), Wish::default()) {
            Ok(loss) => assert!(is_clear && loss.claims[0].kept.volume == first),
            Err(ambiguity) => {
                assert!(!is_clear && matches!(ambiguity, Ambiguity::Volumes(it) if it.len() == 2))
            }
        }

        let chosen =
            world.losses().choose(&db(), Wish { volume: Some(&second), ..Wish::default() });
        world.restore(&chosen.unwrap());
        assert_eq!((volumes_in_use(&world), world.password("auth")), (vec![&*second], password));
        assert_eq!(world.advised(), NOTHING);
    }
}

#[test]
fn a_namespaces_new_owner_is_told_nothing() {
    for (kustomization, expected) in [("apps", &["HelmRelease apps/db"][..]), ("tenant", &[])] {
        let mut world = World::new();
        install(&mut world);
        uninstall(&mut world);
        world.create_namespace(kustomization);
        world.create_secret("auth", &of_db());
        assert_eq!(world.advised(), expected);
    }
}

#[test]
fn a_namespace_that_was_created_anew_while_the_keeper_was_down_is_known_by_its_age() {
    let mut world = World::new();
    let volume = install(&mut world);
    world.is_keeper_up = false;
    uninstall(&mut world);
    let is_new = |world: &World| {
        world.here.is_namespace_new(&world.here.volumes[&volume], &world.losses().claims[0].saved)
    };
    assert!(!is_new(&world));
    world.create_namespace("apps");
    assert!(is_new(&world));
}

#[test]
fn a_password_whose_volume_is_gone_for_good_is_not_advised() {
    let mut world = World::new();
    let volume = install(&mut world);
    uninstall(&mut world);
    world.here.volumes.remove(&volume);
    install(&mut world);
    assert_eq!(world.advised(), NOTHING);
    assert!(!world.losses().choose_secret("auth", Wish::default()).unwrap().is_empty());
}

#[test]
fn a_password_is_advised_only_for_a_volume_from_before_the_second_of_its_delete() {
    for (volume_age, expected) in [(1, &["HelmRelease apps/db"][..]), (0, &[])] {
        let mut world = World::new();
        world.create_secret("auth", &of_db());
        world.wait(5);
        world.create_claim("data", &of_db());
        world.wait(volume_age);
        world.delete_secret("auth", Cause::Uninstall);
        world.create_secret("auth", &of_db());
        assert_eq!(world.advised(), expected, "{volume_age}");
    }
}

#[test]
fn a_secret_that_a_supplier_makes_is_not_advised() {
    let mut world = World::new();
    let supplied = json!({"annotations": {"cert-manager.io/certificate-name": "web"}});
    world.create_secret("tls", &supplied);
    world.delete_secret("tls", Cause::Namespace);
    world.create_secret("tls", &supplied);
    assert_eq!(world.advised(), NOTHING);
}

#[test]
fn a_secret_that_an_operator_deletes_with_its_claims_is_part_of_their_loss() {
    let mut world = World::new();
    world.create_claim("pg-1", &owned_by_database("a"));
    for name in ["pg-key", "other"] {
        world.create_secret(name, &json!({}));
    }
    let key = world.password("pg-key");
    world.wait(5);
    ["pg-key", "other"].iter().for_each(|name| world.delete_secret(name, Cause::Alone));
    world.delete_all_claims();
    world.follow_advice();
    assert_eq!((world.password("pg-key"), world.password("other")), (key, None));
}

#[test]
fn a_renamed_claim_is_paired_only_with_a_single_new_one() {
    for (siblings, new, expected) in [
        (&[][..], &["config"][..], Some("config")),
        (&["cache"], &["config"], Some("config")),
        (&["cache"], &[], Some("data")),
        (&[], &["cache", "config"], None),
    ] {
        let mut world = World::new();
        install(&mut world);
        siblings.iter().for_each(|name| _ = world.create_claim(name, &of_db()));
        world.wait(5);
        new.iter().for_each(|name| _ = world.create_claim(name, &of_db()));
        world.delete_claim("data");
        let pairs = world.losses().choose(&db(), Wish::default()).unwrap().pairs(&world.state());
        assert_eq!(pairs.ok().map(|mut it| it.remove(0).1.name).as_deref(), expected, "{new:?}");
    }
}

#[test]
fn the_inventory_rules_out_a_rename_unless_the_upgrade_is_still_running() {
    let idle = Object::from(db()).listing(&["apps_data__PersistentVolumeClaim"]);
    for (release, expected) in [(idle.clone(), "data"), (idle.running_action("upgrade"), "config")]
    {
        let mut world = World::new();
        install(&mut world);
        world.releases = vec![release];
        world.wait(5);
        world.create_claim("config", &of_db());
        world.delete_claim("data");
        let pairs = world.losses().choose(&db(), Wish::default()).unwrap().pairs(&world.state());
        assert_eq!(pairs.unwrap()[0].1.name, expected);
    }
}

#[test]
fn the_new_name_of_a_rename_that_was_reverted_is_no_second_loss() {
    let mut world = World::new();
    let data = install(&mut world);
    for (from, into) in [("data", "config"), ("config", "data")] {
        world.wait(60);
        world.create_claim(into, &of_db());
        world.delete_claim(from);
    }
    world.follow_advice();
    assert_eq!((volumes_in_use(&world), world.advised()), (vec![&*data], vec![]));
}

#[test]
fn a_volume_that_an_earlier_release_kept_or_reserved_is_restored() {
    let claim = r#"{"version":1,"namespace":"apps","name":"data-db-0","uid":"1","deletedAt":"2027-01-15T07:00:00Z","labels":{},"annotations":{},"ownerReferences":[],"spec":{"accessModes":["ReadWriteOnce"]}}"#;
    let reservation = format!(r#"{{"since":"2027-01-15T07:59:00Z","claim":{claim}}}"#);
    for reservation in [None, Some(reservation)] {
        let (mut world, []) = with_set();
        let mut volume = released();
        volume.spec.as_mut().unwrap().claim_ref.as_mut().unwrap().name = Some("data-db-0".into());
        volume.annotations_mut().insert(marks::CLAIM.into(), claim.into());
        volume.annotations_mut().extend(reservation.map(|it| (marks::RESTORE.into(), it)));
        world.here.volumes.insert("pv".into(), volume);
        start_members::<1>(&mut world);
        world.follow_advice();
        assert_eq!(volumes_in_use(&world), ["pv"]);
    }
}

#[test]
fn a_claim_comes_back_as_it_was_before_the_accident() {
    let node = |name: &str| json!({"annotations": {"volume.kubernetes.io/selected-node": name}});
    let protect = |value: &str| json!({"labels": {PROTECT_LABEL: value}});
    for (lost, present, expected) in [
        (protect("false"), None, json!([null, null])),
        (protect("true"), Some(protect("false")), json!(["true", null])),
        (node("a"), None, json!([null, "a"])),
        (node("a"), Some(node("b")), json!([null, "a"])),
        (json!({}), Some(node("b")), json!([null, null])),
    ] {
        let mut world = World::new();
        let name = world.create_claim("data", &lost);
        world.delete_claim("data");
        present.iter().for_each(|metadata| _ = world.create_claim("data", metadata));
        let mut volume = world.here.volumes[&name].clone();
        volume.spec.as_mut().unwrap().volume_attributes_class_name = Some("fast".into());
        let request = Request { pairs: vec![(name, claim("data", "").id())], ..Request::default() };
        let binding =
            Plan::new(&request, &world.here, &world.here, world.now).unwrap().bindings.remove(0);

        let created = binding.claim(&volume);
        let marks = json!([
            created.label(PROTECT_LABEL),
            created.annotation("volume.kubernetes.io/selected-node")
        ]);
        assert_eq!(marks, expected, "{lost}");
        assert!(
            binding.is_found_by(&created, &volume)
                && !binding.is_found_by(&claim("data", ""), &volume)
        );
    }
}

#[test]
fn a_loss_is_told_once_and_again_a_day_before_it_expires_and_a_rebuilt_replica_never() {
    let (mut world, _) = with_set::<2>();
    let tell = |world: &mut World, seconds| {
        world.wait(seconds);
        let losses = world.losses();
        let notices = losses.notices(world.now);
        for (notice, lost) in
            notices.iter().flat_map(|it| it.claims.iter().map(move |lost| (it, lost)))
        {
            let mut saved = lost.saved.clone();
            saved.told = Some(notice.told);
            let volume = world.here.volumes.get_mut(&lost.kept.volume).unwrap();
            *volume = marks::with_saved_claim(volume, &saved);
        }
        Vec::from_iter(notices.iter().map(|it| (it.reason(), it.claims.len())))
    };
    world.delete_claim("data-db-0");
    assert_eq!(tell(&mut world, 5), []);
    start_members::<1>(&mut world);
    assert_eq!(tell(&mut world, 5), []);

    world.delete_all_claims();
    assert_eq!(tell(&mut world, 5), [("VolumeLost", 2)]);
    assert_eq!(tell(&mut world, 363 * 24 * HOUR), []);
    assert_eq!(tell(&mut world, 25 * HOUR), [("VolumeExpiring", 2)]);
    assert_eq!(tell(&mut world, HOUR), []);
}

#[test]
fn the_reminder_of_a_secret_gives_the_earliest_time_since_a_volume_may_keep_it_longer() {
    let mut world = World::new();
    install(&mut world);
    world.wait(5);
    world.delete_secret("auth", Cause::Uninstall);
    world.create_secret("auth", &of_db());
    world.wait(364 * 24 * HOUR + HOUR);

    let losses = world.losses();
    let [notice] = &losses.notices(world.now)[..] else { panic!("{losses:?}") };
    assert_eq!(notice.reason(), "SecretExpiring");
    assert!(notice.text().contains("may be erased from 2028-01-15T"), "{}", notice.text());
}
