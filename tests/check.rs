//! `helmfence check`, which needs no cluster.

use std::fs;
use std::process::Command;

use helmfence_harness::{Process, Run, Scratch, repository};
use serde_json::json;

async fn check(args: &[&str], stdin: Option<&str>) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_helmfence"));
    command.arg("check").args(args).current_dir(repository().join("examples/check"));
    Process::run(&command, stdin).await
}

fn example(name: &str) -> String {
    fs::read_to_string(repository().join("examples/check").join(name)).unwrap()
}

const UNFENCING: [&str; 4] = ["--old", "fenced.yaml", "--new", "unfenced.yaml"];

#[tokio::test]
async fn each_example_gets_its_verdict() {
    for (args, code, first_line) in [
        (&UNFENCING[..], 1, "denied: fence-removed"),
        (&["--old", "fenced.yaml", "--new", "fenced.yaml"], 0, "admitted"),
        (&["--old", "fenced.yaml", "--delete"], 0, "warned: deleted-while-suspended"),
        (&["resumed-over-a-hold.json"], 1, "denied: hold-lifted"),
        (&["rebuilt-by-an-operator.json"], 0, "repaired: restore-flux-finalizer"),
    ] {
        let run = check(args, None).await;
        assert_eq!(
            (run.code, run.stdout.lines().next()),
            (code, Some(first_line)),
            "{args:?}: {}",
            run.stderr
        );
    }
}

#[tokio::test]
async fn the_writer_and_the_policy_change_the_verdict() {
    let exempt = [
        "--as",
        "system:serviceaccount:tenant-a:db-cleanup",
        "--profile",
        "cozystack",
        "-o",
        "json",
    ];
    assert_eq!(
        check(&[&UNFENCING[..], &exempt].concat(), None).await.json()["verdict"],
        "exempted"
    );
    let observing = [&UNFENCING[..], &["--policy", "-", "-o", "json"]].concat();
    let report = check(&observing, Some("mode: observe")).await.json();
    assert_eq!((&report["allowed"], &report["verdict"]), (&json!(true), &json!("would-deny")));
}

#[tokio::test]
async fn protection_is_judged_for_each_kind_and_with_the_others_where_it_needs_them() {
    let object = |api: &str, kind: &str, name: &str, protect: Option<&str>| {
        let labels = protect.map(|value| json!({"helmfence.dev/protect": value}));
        let namespace = (kind != "Namespace").then_some("shop");
        json!({"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": namespace, "labels": labels}})
    };
    let claim = |protect| object("v1", "PersistentVolumeClaim", "data", protect);
    let apps = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", Some("true"));
    let (shop, scratch) = (object("v1", "Namespace", "shop", None), Scratch::create());
    let others = scratch.write("others.json", claim(Some("true")).to_string());
    let others = ["--others", others.to_str().unwrap()];
    for (old, flags, rules, is_judged) in [
        (claim(Some("true")), &others[..], json!(["protected-deleted"]), true),
        (claim(Some("false")), &others, json!([]), true),
        (apps, &others, json!(["protected-deleted"]), true),
        (shop.clone(), &others, json!(["protected-contents"]), true),
        (shop, &[], json!([]), false),
    ] {
        let args = [&["--old", "-", "--delete", "-o", "json"], flags].concat();
        let report = check(&args, Some(&old.to_string())).await.json();
        assert_eq!(report["rules"], rules, "{old}: {report}");
        assert_eq!(report["allowed"], rules == json!([]), "{old}: {report}");
        assert_eq!(report["unjudged"] == json!([]), is_judged, "{old}: {report}");
    }
}

#[tokio::test]
async fn a_repair_comes_as_a_patch() {
    let report =
        check(&["-", "-o", "json"], Some(&example("rebuilt-by-an-operator.json"))).await.json();
    assert_eq!(
        report["patch"],
        json!([{"op": "add", "path": "/metadata/finalizers", "value": ["finalizers.fluxcd.io"]}])
    );
}

#[tokio::test]
async fn hidden_managed_fields_are_named_with_the_rules_that_need_them() {
    let hidden = example("fenced.yaml").replace("managedFields", "somethingElse");
    let run = check(&["--old", "-", "--new", "unfenced.yaml"], Some(&hidden)).await;
    assert!(
        run.stdout.contains("suspension-shared") && run.stdout.contains("--show-managed-fields"),
        "{}",
        run.stdout
    );
    assert!(!check(&UNFENCING, None).await.stdout.contains("--show-managed-fields"));
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_verdict() {
    for (name, args) in [
        ("fenced.yaml", &["--old", "-", "--new", "unfenced.yaml"][..]),
        ("resumed-over-a-hold.json", &["-"]),
    ] {
        let clean = example(name);
        let without_times =
            |run: Run| (run.code, run.stdout.lines().take(3).collect::<Vec<_>>().join("\n"));
        let expected = without_times(check(args, Some(&clean)).await);
        for saved in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            format!("\n\n# saved during the incident\n---\n{clean}\n---\n\n"),
        ] {
            assert_eq!(without_times(check(args, Some(&saved)).await), expected, "{name}");
        }
    }
}

#[tokio::test]
async fn a_review_is_judged_however_deep_its_values_are() {
    let values = format!(r#""values": {}{}, "suspend""#, "[".repeat(10_000), "]".repeat(10_000));
    let review = example("resumed-over-a-hold.json").replace(r#""suspend""#, &values);
    assert!(review.len() > 20_000);
    assert_eq!(
        check(&["-"], Some(&review)).await.stdout.lines().next(),
        Some("denied: hold-lifted")
    );
}

#[tokio::test]
async fn unreadable_input_is_exit_2_with_the_file_and_the_cause() {
    let scratch = Scratch::create();
    let utf16: Vec<u8> = "\u{feff}kind: x".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mistyped =
        example("resumed-over-a-hold.json").replace(r#""suspend": true"#, r#""suspend": "true""#);
    for (contents, cause) in [
        (b"".to_vec(), "found 0"),
        (example("fenced.yaml").into_bytes(), "AdmissionReview"),
        (b"a: [1,\nb: hunter2\n  c: 2".to_vec(), "line"),
        (utf16, "UTF-8"),
        (mistyped.into_bytes(), "request.oldObject.spec.suspend: invalid type"),
    ] {
        let run = check(&[scratch.write("input", contents).to_str().unwrap()], None).await;
        assert!(
            run.code == 2 && run.stderr.contains("input: ") && run.stderr.contains(cause),
            "{cause}: {}",
            run.stderr
        );
        assert!(!run.stderr.contains("hunter2"));
    }
}
