//! Input past a stated limit is refused by name, under a cap on memory and processor time. The
//! server's limits are in `server/limits.rs`, under the same kind of cap.

use helmfence_harness::{ControlPlane, Run, Scratch};

/// Runs a pipeline in which `helmfence` may use 128 MiB and 20 s.
async fn capped(script: &str) -> Run {
    let script =
        format!("helmfence() (ulimit -d 131072; ulimit -t 20; exec helmfence \"$@\"); {script}");
    ControlPlane::shared().admin().shell(&script).await
}

#[tokio::test]
async fn an_endless_deep_or_self_multiplying_file_is_refused() {
    let scratch = Scratch::create();
    let deep =
        scratch.write("deep", format!("kind: {}{}", "[".repeat(100_000), "]".repeat(100_000)));
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let aliases =
        scratch.write("aliases", format!("a0: &a0 x\n{}", String::from_iter((1..12).map(level))));
    for command in
        ["check", "owners -f", "rollout -f", "check x --policy", "teardown -n default --steps"]
    {
        let run = capped(&format!("helmfence {command} /dev/zero")).await;
        assert!(
            run.code == 2 && run.stderr.contains("limit of 16 MiB"),
            "{command}: {}",
            run.stderr
        );
        for file in [&deep, &aliases] {
            let run = capped(&format!("helmfence {command} {}", file.display())).await;
            let is_manifest = !command.contains("--");
            assert!(
                run.code == 2 && run.stderr.contains(file.to_str().unwrap()),
                "{command}: {}",
                run.stderr
            );
            assert!(
                !is_manifest || run.stderr.contains("limit") || run.stderr.contains("too large"),
                "{command}: {}",
                run.stderr
            );
        }
    }
}

#[tokio::test]
async fn a_log_line_larger_than_the_cap_is_counted_as_unreadable() {
    let run =
        capped("head -c 200000000 /dev/zero | tr '\\0' '{' | helmfence audit - --summary -o json")
            .await;
    assert_eq!(run.json()["read"]["unreadableLines"], 1, "{}", run.stdout);
}

#[tokio::test]
async fn helm_storage_that_unpacks_to_more_than_the_cap_is_named_and_skipped() {
    let run = capped(
        "head -c 200000000 /dev/zero | tr '\\0' ' ' | gzip | base64 -w0 \
           | kubectl create secret generic sh.helm.release.v1.huge.v1 -n default --type=helm.sh/release.v1 --from-file=release=/dev/stdin \
         && kubectl label secret sh.helm.release.v1.huge.v1 -n default owner=helm name=huge status=deployed version=1 \
         && helmfence orphans -n default",
    )
    .await;
    assert!(
        run.code == 1 && format!("{}{}", run.stdout, run.stderr).contains("32 MiB"),
        "{}{}",
        run.stdout,
        run.stderr
    );
}
