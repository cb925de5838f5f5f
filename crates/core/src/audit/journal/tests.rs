use std::io::Write;

use k8s_openapi::api::core::v1::ConfigMap;

use super::*;
use crate::audit::Repeats;
use crate::rules::Verdict;

fn at(second: i64) -> Timestamp {
    Timestamp::constant(second, 0)
}

fn refusal(second: i64, user: &str) -> Record {
    Record::example(second, user, Verdict::Denied, &["hold-lifted"])
}

fn batch(records: impl IntoIterator<Item = Record>) -> Shard {
    let mut batch = Shard::default();
    records.into_iter().filter_map(Item::of).for_each(|item| batch.add(item));
    batch
}

/// Every shard, after the records have gone through its batch.
fn journal(records: impl IntoIterator<Item = Record>) -> Vec<(ShardId, Shard)> {
    let mut batches = HashMap::<_, Shard>::new();
    for item in records.into_iter().filter_map(Item::of) {
        batches.entry(item.shard()).or_default().add(item);
    }
    let stored = |(id, batch)| {
        let mut shard = Shard::default();
        shard.merge(&batch);
        (id, shard)
    };
    batches.into_iter().map(stored).collect()
}

fn count_by(journal: &[(ShardId, Shard)], user: &str) -> usize {
    journal.iter().flat_map(|(_, shard)| shard.entries()).filter(|it| it.user == user).count()
}

#[test]
fn repeats_from_any_replica_in_any_order_are_one_entry_with_the_last_words() {
    let repeat = |second| Record {
        name: "db".into(),
        reason: format!("at {second}"),
        ..refusal(second, "bob")
    };
    let mut shard = batch([5, 9].map(repeat));
    shard.merge(&batch([7, 2].map(repeat)));
    let repeats = Some(Repeats { count: 4, first: at(2), last: at(9) });
    assert_eq!(shard.entries(), [&Record { repeats, ..repeat(9) }]);
}

#[test]
fn another_writer_object_or_given_reason_is_no_repeat_and_only_a_refused_dry_run_is_kept() {
    let base = || refusal(1, "bob");
    let overridden =
        |reason: &str| Record { verdict: Verdict::Overridden, reason: reason.into(), ..base() };
    let shard = batch([
        base(),
        refusal(1, "alice"),
        Record { kind: Some("Kustomization".into()), ..base() },
        Record { dry_run: true, ..base() },
        overridden("a"),
        overridden("b"),
        Record { dry_run: true, ..overridden("c") },
    ]);
    assert_eq!(Vec::from_iter(shard.entries().iter().map(|it| it.repeats().count)), [1; 6]);
}

#[test]
fn five_thousand_refusals_all_outlast_a_freeze_of_ten_thousand_releases() {
    let hold = |second, user| Record::example(second, user, Verdict::Admitted, &["hold-taken"]);
    let refusals = (0..5000).map(|second| refusal(second, "bob"));
    let holds = (0..100).map(|second| hold(second, "carol"));
    let journal = journal(refusals.chain(holds).chain((5000..15_000).map(|it| hold(it, "alice"))));
    assert_eq!(["bob", "carol", "alice"].map(|user| count_by(&journal, user)), [5000, 100, 6300]);
    for (id, shard) in &journal {
        assert_eq!(shard.complete_since.is_some(), id.section == Section::Changes, "{id}");
    }
}

#[test]
fn a_flood_pushes_out_its_own_oldest_and_the_shard_says_from_when_it_is_complete() {
    let mut shard = batch((0..10).map(|second| refusal(second, "bob")));
    shard.merge(&batch((10..3000).map(|second| refusal(second, "robot"))));
    let kept = Vec::from_iter(shard.entries().iter().map(|it| it.time.as_second()));
    assert_eq!(kept, Vec::from_iter((0..10).chain(2210..3000)));
    assert_eq!(shard.complete_since, Some(at(2209)));
}

#[test]
fn a_batch_that_is_sent_again_is_counted_once() {
    let (mut stored, mut map) = (Stored::begin(at(0)), ConfigMap::default());
    assert!(stored.add("a-1", &batch([refusal(1, "bob")])));
    stored.write(&mut map).unwrap();
    let mut stored = Stored::read(&map).unwrap().unwrap();
    assert!(!stored.add("a-1", &batch([refusal(1, "bob")])));
    assert!(stored.add("b-1", &batch([refusal(1, "bob")])));
    assert_eq!(stored.shard.entries()[0].repeats().count, 2);
}

#[test]
fn the_longest_entries_fit_a_config_map() {
    let noise = |seed: i64| {
        let block = |n| {
            Sha256::digest(format!("{seed} {n}")).into_iter().map(|it| char::from(32 + it % 95))
        };
        String::from_iter((0..40).flat_map(block))
    };
    let long = |second| Record {
        reason: noise(second),
        holders: (1..9).map(|n| noise(second + n * 1000)).collect(),
        ..refusal(second, "bob")
    };
    let (mut stored, mut map) = (Stored::begin(at(0)), ConfigMap::default());
    stored.add("a-1", &batch((1..=800).map(long)));
    stored.write(&mut map).unwrap();
    let shard = Stored::read(&map).unwrap().unwrap().shard;
    assert!(map.binary_data.unwrap()["entries.jsonl.gz"].0.len() < 1 << 20);
    assert_eq!(shard.complete_since, Some(at(800 - shard.entries().len() as i64)));
    assert!(shard.complete_since > Some(at(0)));
}

fn config_map(header: &str, lines: &str) -> ConfigMap {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(lines.as_bytes()).unwrap();
    let packed = k8s_openapi::ByteString(packed.finish().unwrap());
    ConfigMap {
        data: Some([("journal.json".into(), header.into())].into()),
        binary_data: Some([("entries.jsonl.gz".into(), packed)].into()),
        ..ConfigMap::default()
    }
}

#[test]
fn format_1_reads_whole_and_a_later_or_damaged_one_is_told_apart() {
    let header = r#"{"version":1,"completeSince":"2027-01-01T00:00:00Z","batches":["a-1"]}"#;
    let line = r#"{"version":1,"time":"2027-01-15T08:00:00Z","uid":"u","verdict":"denied","rules":["hold-lifted"],"cluster":"prod","kind":"HelmRelease","namespace":"apps","name":"db","operation":"UPDATE","user":"alice","fieldManager":null,"holders":[],"reason":"why","dryRun":false,"count":3,"first":"2027-01-14T08:00:00Z","last":"2027-01-15T08:00:00Z"}"#;
    let shard = Stored::read(&config_map(header, line)).unwrap().unwrap().shard;
    assert_eq!(serde_json::to_string(shard.entries()[0]).unwrap(), line);
    assert_eq!(shard.complete_since, "2027-01-01T00:00:00Z".parse().ok());

    assert!(matches!(Stored::read(&ConfigMap::default()), Ok(None)));
    assert!(matches!(Stored::read(&config_map(r#"{"version":2}"#, "")), Err(Unreadable::Later(2))));
    assert!(matches!(Stored::read(&config_map(header, "{")), Err(Unreadable::Malformed(_))));
}

#[test]
fn an_incident_is_kept_whole_in_a_journal_that_many_writers_have_filled() {
    let old = (0..8000).map(|second| refusal(second, &format!("writer-{}", second % 100)));
    let journal = journal(old.chain((8000..8300).map(|second| refusal(second, "flux"))));
    assert_eq!(count_by(&journal, "flux"), 300);
}
