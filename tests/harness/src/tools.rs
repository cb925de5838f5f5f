//! Finds the programs that `make tools` installs.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Which of the two installed versions of Kubernetes to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kubernetes {
    /// The version that helmfence is developed against, with Helm 4.
    Current,
    /// The oldest supported version, with Helm 3.
    Oldest,
}

impl Kubernetes {
    /// The choice in `HELMFENCE_TEST_KUBERNETES`: `current`, the default, or `oldest`.
    pub fn from_env() -> Self {
        match env::var("HELMFENCE_TEST_KUBERNETES").as_deref() {
            Err(_) | Ok("" | "current") => Self::Current,
            Ok("oldest") => Self::Oldest,
            Ok(other) => {
                panic!("HELMFENCE_TEST_KUBERNETES is `current` or `oldest`, not `{other}`")
            }
        }
    }

    fn directory(self) -> PathBuf {
        repository().join(match self {
            Self::Current => ".tools/current/bin",
            Self::Oldest => ".tools/oldest/bin",
        })
    }

    pub(crate) fn program(self, name: &str) -> PathBuf {
        let path = self.directory().join(name);
        assert!(path.is_file(), "{} is missing: run `make tools`", path.display());
        path
    }
}

/// The root of the checkout.
pub fn repository() -> PathBuf {
    // Cargo's run-time answer comes first, as a build directory may be shared between checkouts.
    let start = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&start)
        .ancestors()
        .find(|directory| directory.join("tests/harness/Cargo.toml").is_file())
        .expect("the test harness runs inside a checkout of helmfence")
        .to_owned()
}

/// The path of a pinned program, such as `kubectl` or `opa`. `helm` is Helm 4, and `helm3` is Helm 3.
pub fn tool(name: &str) -> PathBuf {
    match name {
        "helm3" => Kubernetes::Oldest.program("helm"),
        _ => Kubernetes::Current.program(name),
    }
}

/// The real helm-controller, if `HELM_CONTROLLER` names one.
pub(crate) fn helm_controller() -> Option<PathBuf> {
    program_in("HELM_CONTROLLER")
}

/// The one that `KUSTOMIZE_CONTROLLER` names, or else the newer of the pinned ones.
pub(crate) fn kustomize_controller() -> PathBuf {
    program_in("KUSTOMIZE_CONTROLLER").unwrap_or_else(|| {
        let path = repository().join(".tools/kustomize-controller-1.9");
        assert!(path.is_file(), "{} is missing: run `make tools`", path.display());
        path
    })
}

/// A relative path counts from the root of the checkout, where `make` runs.
fn program_in(variable: &str) -> Option<PathBuf> {
    let path = repository().join(env::var_os(variable).filter(|path| !path.is_empty())?);
    assert!(path.is_file(), "{variable} names {}, which is no file", path.display());
    Some(path)
}

/// A `PATH` that begins with the built `helmfence` and the pinned programs.
pub(crate) fn search_path() -> OsString {
    // Tests, benchmarks and examples are built one directory below the binaries.
    let binaries = env::current_exe().ok().and_then(|exe| Some(exe.parent()?.parent()?.to_owned()));
    let inherited = env::var_os("PATH").unwrap_or_default();
    let directories = binaries
        .into_iter()
        .chain([Kubernetes::Current.directory()])
        .chain(env::split_paths(&inherited));
    env::join_paths(directories).expect("no directory on PATH has a colon in its name")
}
