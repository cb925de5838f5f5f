//! Temporary directories that do not outlive the test process.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use tempfile::TempDir;

/// Collects further paths until its input ends. The second removal catches what a dying server wrote
/// during the first.
const JANITOR: &str = r#"
while read -r path; do set -- "$@" "$path"; done
rm -rf "$@"
(sleep 1; rm -rf "$@") &
"#;

/// A directory that is removed when this is dropped or the process ends, even by SIGKILL.
#[derive(Debug)]
pub struct Scratch {
    directory: TempDir,
    janitor: Mutex<Child>,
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
        Self { directory, janitor: janitor.into() }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Makes a folder in it, and returns the folder's path.
    pub fn folder(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(&path)
            .unwrap_or_else(|error| panic!("create {}: {error}", path.display()));
        path
    }

    /// Writes a file in it or in a folder below, and returns the file's path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        self.folder(Path::new(name).parent().expect("a file's name"));
        let path = self.path().join(name);
        fs::write(&path, contents)
            .unwrap_or_else(|error| panic!("write {}: {error}", path.display()));
        path
    }

    /// Has a folder elsewhere removed together with this one.
    pub(crate) fn adopt(&self, path: &Path) {
        let mut janitor = self.janitor.lock().unwrap();
        let input = janitor.stdin.as_mut().expect("stdin is piped");
        writeln!(input, "{}", path.display()).expect("write to the janitor");
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.janitor.get_mut().map(Child::wait);
    }
}
