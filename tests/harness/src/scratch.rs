//! Temporary directories that do not outlive the test process.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// The second removal catches what a dying server wrote during the first.
const JANITOR: &str = r#"read -r _; rm -rf "$1"; sleep 1; rm -rf "$1""#;

/// A directory that is removed when this is dropped or the process ends, even by SIGKILL.
#[derive(Debug)]
pub struct Scratch {
    directory: TempDir,
    janitor: Child,
}

impl Scratch {
    /// Makes an empty directory.
    pub fn create() -> Self {
        let directory =
            TempDir::with_prefix("helmfence-harness-").expect("create a temporary directory");
        let janitor = Command::new("sh")
            .args(["-c", JANITOR, "janitor"])
            .arg(directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("start sh");
        Self { directory, janitor }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Writes a file in it, and returns the file's path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, contents)
            .unwrap_or_else(|error| panic!("write {}: {error}", path.display()));
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // `TempDir` does the removal on this path.
        let _ = self.janitor.kill();
        let _ = self.janitor.wait();
    }
}
