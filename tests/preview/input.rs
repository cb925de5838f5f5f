//! Revisions, folders and bad input.

use std::fs;

use helmfence_harness::{Process, eventually};
use serde_json::json;

use crate::preview::fixture::*;

#[tokio::test]
async fn revisions_the_working_tree_and_folders_agree_and_nothing_is_written() {
    let it = Checkout::new().await;
    it.write("apps/kustomization.yaml", "resources: [db.yaml, web.yaml]\n");
    it.write(".gitattributes", "apps/db.yaml export-ignore\n");
    it.commit().await;
    it.shell("cp -r . ../old").await.ok();
    it.write("apps/kustomization.yaml", "resources: [web.yaml]\n");
    it.shell("touch ../before").await.ok();

    let expected = it.preview("").await;

    assert_ends(
        &expected,
        1,
        &["uninstall: HelmRelease apps/db", "flux-system/flux-system > flux-system/apps"],
    );
    assert_eq!(it.shell("find . -newer ../before; ls ../tmp").await.ok().stdout, "");
    it.commit().await;
    for line in [
        "helmfence preview ./cluster/ --old ../old --new .",
        "cd apps && helmfence preview ../cluster --base HEAD~",
        "git checkout -q HEAD~ && helmfence preview cluster --base HEAD --head @{-1}",
    ] {
        assert_eq!(it.shell(line).await.stdout, expected.stdout, "{line}");
    }
}

#[tokio::test]
async fn untracked_files_count_and_ignored_ones_do_not() {
    let it = Checkout::new().await;
    it.shell("mv apps/db.yaml apps/new.yaml").await.ok();
    assert_eq!(it.findings("").await, "");
    it.write(".gitignore", "new.yaml\n");
    assert_eq!(it.findings("").await, "uninstall db");
}

#[tokio::test]
async fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let it = Checkout::new().await;
    let yaml = "\u{feff}---\r\napiVersion: helm.toolkit.fluxcd.io/v2\r\nkind: HelmRelease\r\nmetadata:\r\n  name: db\r\n  \
        namespace: apps\r\nspec:\r\n  chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}}\r\n";
    it.remove("apps/db.yaml");
    it.write("apps/my db é.yml", yaml);
    assert_eq!(it.findings("").await, "");
}

#[tokio::test]
async fn a_kustomization_that_powershell_saved_as_utf_16_is_followed() {
    let it = Checkout::new().await;
    let text = format!("\u{feff}{}", kustomization("apps", json!({})));
    it.put("cluster/apps.yaml", &[kustomization("parent", json!({}))]);
    it.write("parent/apps.yaml", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    it.commit().await;
    it.remove("apps/db.yaml");
    assert_eq!(it.findings("").await, "uninstall db");
}

#[tokio::test]
async fn bad_input_is_exit_2_with_its_cause() {
    let it = Checkout::new().await;
    it.write("README.md", "");
    it.commit().await;
    let preview = "helmfence preview cluster --base";
    for (line, cause) in [
        (format!("{preview} nope"), "no revision \"nope\" in this repository"),
        (format!("{preview}=--all"), "no revision \"--all\""),
        (
            format!(
                "git clone -q --depth 1 file://$PWD ../shallow && cd ../shallow && {preview} HEAD~"
            ),
            "shallow clone",
        ),
        (
            format!("git clone -q --sparse . ../sparse && cd ../sparse && {preview} HEAD"),
            "is sparse",
        ),
        (format!("cd ../tmp && {preview} HEAD"), "not a git repository"),
        (format!("{preview} HEAD --var hunter2"), "--var takes NAME=VALUE"),
        (format!("{preview} HEAD --source GitRepository/a=b"), "GitRepository/flux-system/apps="),
        (format!("{preview} HEAD --source GitRepository/a/b=nope"), "nope: No such file"),
        (format!("{preview} HEAD --live"), "no cluster to talk to"),
        (format!("{preview} HEAD --policy nope.yaml"), "nope.yaml: No such file"),
        (
            format!("PATH=/none {HELMFENCE} preview cluster --old . --new ."),
            "flux CLI is not on PATH",
        ),
        (format!("PATH=/none {HELMFENCE} preview cluster --base HEAD"), "cannot run git"),
        ("helmfence preview ../tmp --base HEAD".into(), "outside the repository"),
        ("helmfence preview ../nope --old . --new .".into(), "outside the repository"),
        ("helmfence preview clutser --base HEAD".into(), "neither side has a folder"),
        ("helmfence preview cluster --old nope --new .".into(), "nope: No such file"),
        ("helmfence preview cluster".into(), "--base"),
    ] {
        let run = it.shell(&line).await;
        assert_ends(&run, 2, &[cause]);
        assert!(!run.stderr.contains("hunter2"), "{run}");
    }
}

#[tokio::test]
async fn a_cycle_and_a_broken_root_are_bad_input_and_their_repair_is_not() {
    let it = Checkout::new().await;
    it.put("apps/inner.yaml", &[kustomization("inner", json!({}))]);
    it.put("inner/apps.yaml", &[kustomization("apps", json!({}))]);
    assert_ends(
        &it.preview("").await,
        2,
        &["flux-system/apps, flux-system/inner apply each other"],
    );

    let after =
        |name, other| kustomization(name, json!({"path": "inner", "dependsOn": [{"name": other}]}));
    it.put("apps/inner.yaml", &[after("a", "b"), after("b", "a")]);
    it.put("inner/apps.yaml", &[]);
    assert_ends(&it.preview("").await, 2, &["flux-system/a, flux-system/b wait for each other"]);

    it.remove("apps/inner.yaml");
    it.write("cluster/kustomization.yaml", "resources: [gone.yaml]\n");
    assert_ends(&it.preview("--allow-unknown").await, 2, &["is missing (cluster/gone.yaml)"]);
    it.commit().await;
    it.remove("cluster/kustomization.yaml");
    assert_ends(&it.preview("").await, 0, &["flux-system does not build on the old side"]);
}

#[tokio::test]
async fn a_repair_is_compared_with_the_last_commit_that_builds() {
    let it = Checkout::new().await;
    it.put("cluster/old.yaml", &[release("old").build()]);
    it.commit().await;
    it.write("apps/db.yaml", "a: [\n");
    it.commit().await;
    it.remove("cluster/old.yaml");
    assert_ends(
        &it.preview("--allow apps/old").await,
        0,
        &["apps does not build, and does not change"],
    );
    it.commit().await;
    it.shell("cp -r . ../base").await.ok();

    it.remove("apps/db.yaml");
    assert_eq!(it.findings("").await, "uninstall db");
    it.put("apps/db.yaml", &[release("db").build()]);
    let commit = it.shell("git rev-parse --short=12 HEAD~2").await.ok().stdout;
    assert_ends(&it.preview("").await, 0, &[&format!("compared with commit {}", commit.trim())]);
    let without_git = "helmfence preview cluster --old ../base --new .";
    let advice = it.shell(without_git).await.stdout;
    let flag = advice.split_once("and pass ").unwrap().1.lines().next().unwrap();
    it.shell(&format!("{without_git} {flag}")).await.ok();
}

#[tokio::test]
async fn a_file_past_a_limit_is_refused_before_the_flux_cli_gets_it() {
    let it = Checkout::new().await;
    let line = |it: usize| format!("a{}: &a{0} [{}]\n", it + 1, format!("*a{it}, ").repeat(9));
    let bomb = "a0: &a0 [x]\n".to_owned() + &String::from_iter((0..12).map(line));
    for (contents, limit) in [(bomb, "its aliases repeat"), ("[".repeat(5000), "it nests deeper")] {
        it.write("apps/bad.yaml", contents);
        assert_ends(&it.preview("").await, 2, &[&format!("apps/bad.yaml: {limit}")]);
    }
    it.shell("truncate -s 65M apps/bad.yaml").await.ok();
    assert_ends(
        &it.preview("").await,
        2,
        &["apps/bad.yaml: it is larger than the limit of 64 MiB"],
    );
    it.shell("mv apps/bad.yaml apps/video.mp4").await.ok();
    it.preview("").await.ok();
}

#[tokio::test]
async fn a_new_cluster_loses_nothing_and_a_branch_that_is_behind_gets_a_note() {
    let it = Checkout::new().await;
    it.put("second/apps.yaml", &[kustomization("apps", json!({}))]);
    it.shell("helmfence preview second --base HEAD").await.ok();
    it.put("apps/cache.yaml", &[release("cache").build()]);
    it.commit().await;
    assert_ends(
        &it.preview("--head HEAD~").await,
        1,
        &["apps/cache", "HEAD has commits that the new side lacks"],
    );
}

#[tokio::test]
async fn a_signal_removes_the_private_copies() {
    let it = Checkout::new().await;
    it.scratch.write("flux", "#!/bin/sh\ntouch \"$HOME/started\"\nexec sleep 600\n");
    let line = "chmod +x ../flux && PATH=$HOME:$PATH exec helmfence preview cluster --base HEAD";
    let process = Process::spawn(&it.command(line));
    eventually("the build starts", || async { it.scratch.path().join("started").exists() }).await;
    assert_eq!(it.shell("ls -ld ../tmp/* | cut -c 1-10 | uniq").await.stdout, "drwx------\n");

    assert!(!process.terminate().await.success());

    assert_eq!(fs::read_dir(it.temporary()).unwrap().count(), 0);
}
