//! The program as a command-line tool.

use std::process::Command;

use helmfence_harness::{Process, Run, Scratch, tool};

use crate::install::HELMFENCE;

async fn helmfence(args: &[&str]) -> Run {
    Process::run(Command::new(HELMFENCE).args(args), None).await
}

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin_through_a_link() {
    let directory = Scratch::create();
    std::os::unix::fs::symlink(HELMFENCE, directory.path().join("kubectl-helmfence")).unwrap();
    let plugin = async |argument: &str| {
        let mut kubectl = Command::new(tool("kubectl"));
        kubectl.env("PATH", directory.path()).args(["helmfence", argument]);
        Process::run(&kubectl, None).await.ok().stdout
    };
    assert_eq!(plugin("--version").await, format!("helmfence {}\n", env!("CARGO_PKG_VERSION")));
    assert!(plugin("--help").await.contains("Usage: kubectl-helmfence"));
}

#[tokio::test]
async fn bash_completes_a_command_and_other_shells_get_a_script() {
    let script = helmfence(&["completions", "bash"]).await.ok().stdout
        + "COMP_WORDS=(helmfence doc); COMP_CWORD=1; _helmfence helmfence doc helmfence; echo $COMPREPLY";
    assert_eq!(Process::run(&Command::new("bash"), Some(&script)).await.ok().stdout, "doctor\n");
    for shell in ["zsh", "fish", "powershell"] {
        assert!(helmfence(&["completions", shell]).await.ok().stdout.contains("probe-namespace"));
    }
    assert_eq!(helmfence(&["completions", "csh"]).await.code, 2);
}
