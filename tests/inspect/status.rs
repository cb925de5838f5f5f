use helmfence_harness::{Process, eventually};
use serde_json::json;

use crate::inspect::fixture::*;

#[tokio::test]
async fn status_lists_what_is_held_and_its_forecast_of_a_delete_comes_true() {
    let fixture = Fixture::new().await;
    let plain = fixture.install(fixture.release("plain")).await;
    let paused = fixture.install(fixture.release("paused").label("team", "a")).await;
    fixture.admin.flux(&["suspend", "helmrelease", "paused", "-n", &fixture.ns]).await.ok();
    fixture.install(fixture.release("plunged")).await;
    fixture.plunge("plunged").await;
    let stuck = fixture.install(fixture.release("stuck")).await;
    fixture.flux.set_helm_error(&stuck, Some("a hook failed"));
    fixture.delete(&stuck).await;

    let listed = &fixture.json(&["status"]).await["releases"];
    assert_eq!(column(listed, "name"), ["paused", "plunged", "stuck"]);
    assert_eq!(column(listed, "state"), ["suspended", "suspended", "uninstall-failed"]);
    assert_eq!(column(listed, "onDelete"), ["orphan", "uninstall-on-resume", "uninstall"]);
    assert_eq!(column(&listed[0]["holders"], "manager"), ["flux"]);
    assert_eq!(listed[1]["fences"], json!([PLUNGER_FENCE]));
    let all = &fixture.json(&["status", "--all"]).await["releases"];
    assert_eq!([&all[1]["name"], &all[1]["onDelete"]], ["plain", "uninstall"]);
    let selected = fixture.json(&["status", "-l", "team=a"]).await;
    assert_eq!(column(&selected["releases"], "name"), ["paused"]);
    let everywhere = fixture.json(&["status", "-A"]).await;
    assert!(column(&everywhere["releases"], "namespace").contains(&&*fixture.ns));

    fixture.delete(&plain).await;
    fixture.delete(&paused).await;
    assert!(!fixture.flux.workloads_exist(&plain).await);
    assert!(fixture.flux.workloads_exist(&paused).await && !fixture.admin.exists(&paused).await);
}

#[tokio::test]
async fn the_installed_policy_applies_and_is_not_guessed_where_it_may_not_be_read() {
    let fixture = Fixture::new().await;
    fixture.install(fixture.release("db").finalizer("example.com/fence")).await;
    let policy = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": fixture.ns, "name": "helmfence-policy"},
        "data": {"policy.yaml": "fences: [{finalizer: example.com/fence, manager: backup}]"},
    });
    fixture.plane.apply_all(&[policy]).await;

    let args = ["status", "--helmfence-namespace", &fixture.ns];
    assert_says(&fixture.run(&args).await.ok().stdout, &["/db", "backup"]);
    let stranger =
        fixture.run_as(&fixture.plane.service_account(&fixture.ns, "stranger").await, &args).await;
    assert!(stranger.code == 1 && stranger.stdout.is_empty(), "{stranger}");
    assert_says(&stranger.stderr, &["you may not read helmfence's policy", "--profile flux"]);
}

#[tokio::test]
async fn a_table_fits_the_terminal_and_a_reason_cannot_write_to_it() {
    let fixture = Fixture::new().await;
    fixture.install(fixture.release("db")).await;
    let reason = "wipe \x1b[2J\u{202e}\nthe screen, and go on for longer than a line has room";
    fixture.run(&["suspend", "db", "--hold", "freeze", "--reason", reason]).await.ok();
    let with = async |settings: &[(&str, &str)]| {
        let mut command = fixture.command(&fixture.admin, &["status"]);
        Process::run(command.envs(settings.iter().copied()), None).await.ok().stdout
    };

    let piped = with(&[]).await;
    assert_eq!(piped.lines().count(), 2, "{piped}");
    assert!(!piped.contains(['\x1b', '\u{202e}']), "{piped}");
    assert_says(&piped, &["hold freeze", "admin", r"wipe \u{1b}[2J"]);
    let json = fixture.run(&["status", "-o", "json"]).await.ok();
    assert!(!json.stdout.contains('\u{202e}'), "{json}");
    assert_eq!(json.json()["releases"][0]["holders"][0]["reason"], reason);
    let narrow = with(&[("COLUMNS", "80")]).await;
    assert!(narrow.lines().all(|line| line.chars().count() <= 80), "{narrow}");
    assert_says(&narrow, &["room"]);
    let coloured = with(&[("CLICOLOR_FORCE", "1")]).await;
    assert!(coloured.contains("\x1b[") && !coloured.contains("\x1b[2J"), "{coloured}");
    assert!(!with(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).await.contains('\x1b'));
}

#[tokio::test]
async fn a_watch_prints_each_change_once_and_notices_a_hold_fall_overdue() {
    let fixture = Fixture::new().await;
    fixture.install(fixture.release("db")).await;
    let web = fixture.install(fixture.release("web").suspend(true)).await;
    let watch = Process::spawn(&fixture.command(&fixture.admin, &["status", "-w", "-o", "json"]));
    let table = Process::spawn(&fixture.command(&fixture.admin, &["status", "-w"]));
    let shows = async |words: &str| {
        for process in [&watch, &table] {
            let seen = || Some(process.stdout()).filter(|text| text.contains(words));
            eventually(words, || async { seen().ok_or(process.stderr()) }).await;
        }
    };
    shows("web").await;

    let unrelated = json!({"metadata": {"labels": {"changes": "nothing"}}});
    fixture.admin.merge_patch(&web, unrelated).await.ok();
    fixture.run(&["suspend", "db", "--hold", "brief", "--until", "2s"]).await.ok();
    eventually("the hold is overdue", || async { table.stdout().contains("overdue") }).await;
    fixture.run(&["resume", "db", "--hold", "brief"]).await.ok();
    shows("active").await;
    fixture.delete(&web).await;
    shows("gone").await;

    let lines = json_lines(&watch.stdout());
    let states = |name: &str| {
        let own = lines.iter().filter(|line| line["name"] == name);
        Vec::from_iter(own.map(|line| line["state"].as_str().unwrap()))
    };
    assert_eq!(states("web"), ["suspended", "deleted-suspended", "gone"]);
    assert_eq!(states("db").last(), Some(&"active"));
    assert_eq!(table.stdout().matches("RELEASE").count(), 1);
}

#[tokio::test]
async fn somebody_who_may_not_list_releases_is_told_so_and_not_that_there_are_none() {
    let fixture = Fixture::new().await;
    let nobody = fixture.plane.service_account(&fixture.ns, "nobody").await;
    for args in [&["status", "--profile=flux"][..], &["status", "--profile=flux", "--watch"]] {
        let run = fixture.run_as(&nobody, args).await;
        assert!(run.code == 1 && run.stderr.contains("forbidden"), "{run}");
    }
}
