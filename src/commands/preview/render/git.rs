//! Reads revisions and the working tree with the git program, and writes nothing to the checkout.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Files, files_in};
use crate::cli::input::bad_file;
use crate::commands::preview::render::at;
use crate::prelude::*;

pub struct Repository {
    pub root: PathBuf,
}

impl Repository {
    /// The one that the current folder is in.
    pub fn find() -> anyhow::Result<Self> {
        let found = run(git(Path::new(".")).args(["rev-parse", "--show-toplevel"]));
        let line = found.map_err(|error| {
            bad_input(format!("{error}; run this in a checkout, or pass --old and --new"))
        })?;
        let root = Path::new(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)));
        Ok(Self { root: root.canonicalize().map_err(at(root))? })
    }

    /// The commit that a revision names.
    pub fn resolve(&self, revision: &str) -> anyhow::Result<String> {
        let commit = format!("{revision}^{{commit}}");
        self.answer(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]).map_err(|_| {
            bad_input(match self.is_shallow() {
                true => format!(
                    "there is no revision {revision:?} in this shallow clone; fetch it, for example \
                     with `git fetch --unshallow`, or with `fetch-depth: 0` in GitHub Actions"
                ),
                false => format!("there is no revision {revision:?} in this repository"),
            })
        })
    }

    /// Whether `base` is known to have commits that `head` lacks.
    pub fn has_diverged(&self, base: &str, head: &str) -> bool {
        !self.is_shallow() && self.answer(&["merge-base", "--is-ancestor", base, head]).is_err()
    }

    /// Writes a commit's files below `folder`. Unlike `git archive`, this ignores `export-ignore`, as
    /// Flux does.
    pub fn export(&self, commit: &str, folder: &Path) -> anyhow::Result<Files> {
        let tree = folder.join("tree");
        std::fs::create_dir_all(&tree).map_err(at(&tree))?;
        let with_own_index = || {
            let mut command = git(&self.root);
            command.env("GIT_INDEX_FILE", folder.join("index")).env("GIT_LFS_SKIP_SMUDGE", "1");
            for off in ["core.splitIndex", "core.sparseCheckout", "core.fsmonitor", "index.sparse"]
            {
                command.args(["-c", &format!("{off}=false")]);
            }
            command.args(["-c", "core.symlinks=true", "-c", "core.hooksPath=/dev/null"]);
            command
        };
        run(with_own_index().args(["read-tree", commit]))?;
        run(with_own_index().args(["checkout-index", "--all", "--prefix"]).arg(tree.join("")))?;
        files_in(&tree)
    }

    /// What `git add --all` would commit.
    pub fn working_tree(&self) -> anyhow::Result<Files> {
        let arguments = ["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"];
        let (listing, mut files) = (run(git(&self.root).args(arguments))?, Files::new());
        for line in listing.split(|byte| *byte == 0) {
            let [tag, b' ', name @ ..] = line else { continue };
            let name = Path::new(OsStr::from_bytes(name));
            let file = self.root.join(name);
            match file.symlink_metadata() {
                Ok(found) if found.is_file() => _ = files.insert(name.to_owned(), file),
                Err(_) if *tag == b'S' => {
                    let cause =
                        "this checkout is sparse, so files would seem deleted; pass --head HEAD";
                    return Err(bad_input(cause));
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(bad_file(&file, error));
                }
                _ => {}
            }
        }
        Ok(files)
    }

    fn is_shallow(&self) -> bool {
        self.answer(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|it| it == "true")
    }

    fn answer(&self, arguments: &[&str]) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(&run(git(&self.root).args(arguments))?).trim().to_owned())
    }
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_OPTIONAL_LOCKS", "0").stdin(Stdio::null());
    command
}

fn run(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output = command.output().map_err(|error| bad_input(format!("cannot run git: {error}")))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = format!("git: {}", complaint.lines().next().unwrap_or("failed"));
    if output.status.success() { Ok(output.stdout) } else { Err(bad_input(complaint)) }
}
