//! Child processes that do not outlive the test process.

use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::eventually;

/// Leaves a watchdog behind that kills the process group once our end of its pipe closes, then
/// becomes the program, so that the pid and the exit status are the program's own.
const SUPERVISOR: &str = r#"
exec 3<&0 <"$1"
shift
(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"#;

/// A running program with its output captured. It is killed, with its children, when this is dropped
/// or the test process ends, even by SIGKILL.
pub struct Process {
    description: String,
    child: Mutex<Child>,
    lifeline: Mutex<Option<ChildStdin>>,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    /// Starts the program with the command's arguments, directory and changes to the environment.
    pub fn spawn(command: &Command) -> Self {
        Self::spawn_reading(command, Path::new("/dev/null"))
    }

    pub(crate) fn spawn_reading(command: &Command, input: &Path) -> Self {
        let mut sh = Command::new("/bin/sh");
        sh.args(["-c", SUPERVISOR, "supervisor"]).arg(input);
        sh.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => sh.env(name, value),
                None => sh.env_remove(name),
            };
        }
        if let Some(directory) = command.get_current_dir() {
            sh.current_dir(directory);
        }
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let description = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let mut child = sh
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("start {description}: {error}"));
        Self {
            description,
            lifeline: Mutex::new(child.stdin.take()),
            stdout: Capture::start(child.stdout.take().expect("stdout is piped")),
            stderr: Capture::start(child.stderr.take().expect("stderr is piped")),
            child: Mutex::new(child),
        }
    }

    /// Runs a command to its end, with `stdin` as its input.
    pub async fn run(command: &Command, stdin: Option<&str>) -> Run {
        let Some(text) = stdin else {
            return Self::spawn(command).finish().await;
        };
        let mut input = tempfile::NamedTempFile::new().expect("create a temporary file");
        input.write_all(text.as_bytes()).expect("write a temporary file");
        Self::spawn_reading(command, input.path()).finish().await
    }

    /// The program's process id.
    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// What it has written to stdout so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// What it has written to stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// The complete lines on stdout so far.
    pub fn stdout_lines(&self) -> Vec<String> {
        complete_lines(&self.stdout())
    }

    /// The complete lines on stderr so far.
    pub fn stderr_lines(&self) -> Vec<String> {
        complete_lines(&self.stderr())
    }

    /// Sends a signal, unless it has exited.
    pub fn signal(&self, signal: Signal) {
        // While the lock is held nobody reaps the child, so the pid cannot be somebody else's.
        let mut child = self.child.lock().unwrap();
        if let Ok(None) = child.try_wait() {
            let _ = kill(Pid::from_raw(child.id().cast_signed()), signal);
        }
    }

    /// Sends SIGTERM and waits.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait().await
    }

    /// Sends SIGKILL and waits.
    pub async fn kill(&self) -> ExitStatus {
        self.signal(Signal::SIGKILL);
        self.wait().await
    }

    /// How it exited, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("wait for a child")
    }

    /// Waits until it has exited and all its output is captured.
    pub async fn wait(&self) -> ExitStatus {
        let what = format!("`{}` exits", self.description);
        let status =
            eventually(&what, || async { self.status().ok_or_else(|| self.last_words()) }).await;
        // Children that it left behind would keep the pipes open.
        self.lifeline.lock().unwrap().take();
        eventually(&what, || async { self.stdout.ended() && self.stderr.ended() }).await;
        status
    }

    /// Waits, and returns the exit code with the output.
    pub async fn finish(&self) -> Run {
        let status = self.wait().await;
        Run {
            code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Panics with the end of its stderr if it has exited.
    pub fn assert_running(&self) {
        if let Some(status) = self.status() {
            panic!("`{}` ended ({status}):\n{}", self.description, self.last_words());
        }
    }

    pub(crate) fn last_words(&self) -> String {
        let stderr = self.stderr();
        let lines: Vec<_> = stderr.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn complete_lines(text: &str) -> Vec<String> {
    text.split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
        .map(String::from)
        .collect()
}

/// Drains a pipe on a thread, so that the output does not depend on any one test's runtime.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut chunk = [0; 16 * 1024];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                sink.lock().unwrap().extend_from_slice(&chunk[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn ended(&self) -> bool {
        self.reader.is_finished()
    }
}

/// A command that has run.
#[derive(Clone, Debug)]
pub struct Run {
    /// The exit code, or 128 plus the signal that ended it.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Run {
    /// Panics with the output unless the exit code is 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.code == 0, "the command failed with {self}");
        self
    }

    /// Its standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {}\nstdout:\n{}\nstderr:\n{}", self.code, self.stdout, self.stderr)
    }
}
