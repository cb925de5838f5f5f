//! Reads revisions and the working tree with the git program, and writes nothing to the checkout.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;

use super::files::{File, Files, Place, at};
use crate::cli::input::bad_file;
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
        self.answer(&["merge-base", "--is-ancestor", base, head]).is_err() && !self.is_shallow()
    }

    /// A commit's files as Flux gets them: with no filter, and whatever `export-ignore` says.
    pub fn files(&self, commit: &str) -> anyhow::Result<Files> {
        let listing = run(git(&self.root).args(["ls-tree", "-r", "-l", "-z", commit]))?;
        let store = Rc::new(RefCell::new(Store::open(&self.root).map_err(cannot_run)?));
        let entry = |line: &[u8]| {
            let (facts, name) = line.splitn(2, |byte| *byte == b'\t').collect_tuple()?;
            let (mode, _, id, size) =
                str::from_utf8(facts).ok()?.split_whitespace().collect_tuple()?;
            let place = Place::Git(Blob { id: id.to_owned(), store: store.clone() });
            let file = File::new(place, size.parse().ok()?);
            mode.starts_with("100").then(|| (OsStr::from_bytes(name).into(), file))
        };
        Ok(listing.split(|byte| *byte == 0).filter_map(entry).collect())
    }

    /// The commits that a branch was at before this one, the latest first.
    pub fn ancestors(&self, commit: &str, most: usize) -> anyhow::Result<Vec<String>> {
        let arguments =
            ["rev-list", "--first-parent", "--skip=1", &format!("--max-count={most}"), commit];
        Ok(self.answer(&arguments)?.lines().map(String::from).collect())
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
                Ok(found) if found.is_file() => {
                    _ = files.insert(name.to_owned(), File::new(Place::Disk(file), found.len()))
                }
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

pub struct Blob {
    pub id: String,
    store: Rc<RefCell<Store>>,
}

impl Blob {
    pub fn read(&self) -> anyhow::Result<Vec<u8>> {
        let read = self.store.borrow_mut().read(&self.id);
        read.map_err(|error| bad_input(format!("git cannot read the object {}: {error}", self.id)))
    }
}

/// One `git cat-file` for all files of a commit.
struct Store {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Store {
    fn open(root: &Path) -> io::Result<Self> {
        let mut command = git(root);
        command.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn()?;
        let answers = BufReader::new(process.stdout.take().ok_or(ErrorKind::BrokenPipe)?);
        Ok(Self { process, answers })
    }

    fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let questions = self.process.stdin.as_mut().ok_or(ErrorKind::BrokenPipe)?;
        questions.write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2).and_then(|it| it.parse::<usize>().ok());
        let mut contents = vec![0; size.ok_or(ErrorKind::NotFound)? + "\n".len()];
        self.answers.read_exact(&mut contents)?;
        contents.pop();
        Ok(contents)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // This closes its input, on which it ends.
        _ = self.process.wait();
    }
}

fn cannot_run(error: io::Error) -> anyhow::Error {
    bad_input(format!("cannot run git: {error}"))
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_OPTIONAL_LOCKS", "0").stdin(Stdio::null());
    command
}

fn run(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output = command.output().map_err(cannot_run)?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = format!("git: {}", complaint.lines().next().unwrap_or("failed"));
    if output.status.success() { Ok(output.stdout) } else { Err(bad_input(complaint)) }
}
