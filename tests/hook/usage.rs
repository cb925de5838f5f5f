//! Flags that cannot work are refused before any cluster is looked for.

use std::process::Command;

use crate::guard::fixture::HELMFENCE;

#[test]
fn flags_that_cannot_work_are_exit_2_with_the_reason() {
    for (flags, reason) in [
        ("--fence=a/b --pod-wait=180s", "--pod-wait (180s) must be shorter than --retry-window"),
        ("--fence=a/b --retry-window=4m", "--retry-window (240s) must be shorter than --deadline"),
        ("--fence=a/b --deadline=6s", "must be shorter than --deadline (6s)"),
        ("--fence=a/b --deadline=9999d", "24h at most"),
        ("--fence=a/b --deadline=240", "such as 90s"),
        ("--fence=a/b --deployment=plunger", "NAMESPACE/NAME"),
        ("--fence=a/b --deployment=a/../b", "NAMESPACE/NAME"),
        ("--fence=a/b --manager=helmfence-hold/freeze", "named hold"),
        ("--fence=a/b --manager=", "field manager"),
        ("--fence=", "use a finalizer"),
        ("--fence=finalizers.fluxcd.io", "Flux's finalizer"),
        ("--fence=helmfence.dev/uninstall-fence --manager=flux", "never ends a suspension"),
    ] {
        let mut command = Command::new(HELMFENCE);
        command.args(["release", "--kubeconfig=/dev/null"]).args(flags.split(' '));
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(reason), "{flags}: {stderr}");
    }
}
