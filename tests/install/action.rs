//! How the GitHub action gets its binary. A folder stands in for GitHub.

use std::process::Command;

use helmfence_harness::{Process, Scratch, repository};

const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));

#[tokio::test]
async fn the_action_takes_a_releases_binary_if_its_sum_is_right_and_builds_any_other_revision() {
    let (scratch, root) = (Scratch::create(), repository());
    let shell = async |line: &str| {
        let mut shell = Command::new("bash");
        shell.args(["-ec", line]).current_dir(scratch.path()).env_clear();
        shell.env("PATH", format!("{}/bin:/usr/bin:/bin", scratch.path().display()));
        shell
            .env("GITHUB_ACTION_PATH", &root)
            .envs([("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "X64")]);
        Process::run(&shell, None).await
    };
    for program in ["built/helmfence", "bin/rustup", "bin/cargo"] {
        scratch.write(program, format!("#!/bin/sh\necho {program}\n"));
    }
    let release = format!(
        "chmod +x built/* bin/*; git init -q owner/helmfence; cd owner/helmfence
        as='git -c user.name=test -c user.email=test@example.com'
        $as commit -q --allow-empty -m release; $as tag -am release {TAG}
        mkdir -p releases/download/{TAG}; cd releases/download/{TAG}
        $GITHUB_ACTION_PATH/scripts/release-archive ../../../../../built linux-amd64
        sha256sum *.tar.gz > SHA256SUMS; tar -tf *.tar.gz"
    );
    assert!(shell(&release).await.ok().stdout.contains("flux-helmfence"));
    let install = async |revision: &str| {
        let files = "GITHUB_OUTPUT=$PWD/output GITHUB_PATH=$PWD/path GITHUB_SERVER_URL=file://$PWD RUNNER_TEMP=$PWD/tmp";
        shell(&format!("rm -rf tmp; {files} ACTION_REPOSITORY=owner/helmfence ACTION_REF={revision} $GITHUB_ACTION_PATH/scripts/install-action")).await
    };

    for revision in [TAG, "$(git -C owner/helmfence rev-parse HEAD)"] {
        install(revision).await.ok();
        assert_eq!(shell("$(tail -n 1 path)/helmfence").await.stdout, "built/helmfence\n");
    }
    assert!(install("main").await.ok().stdout.contains("bin/cargo"));
    shell("echo more >> owner/helmfence/releases/download/*/*.tar.gz").await.ok();
    assert!(
        install(TAG).await.code != 0
            && !scratch.path().join("tmp/helmfence/bin/helmfence").exists()
    );
}
