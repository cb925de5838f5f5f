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

/// The pinned one, unless a variable such as `HELM_CONTROLLER` names another. A relative path counts
/// from the root of the checkout, where `make` runs.
pub(crate) fn go_program(name: &str) -> PathBuf {
    let variable = name.to_uppercase().replace('-', "_");
    let given = env::var_os(&variable).filter(|path| !path.is_empty());
    let path = repository().join(given.unwrap_or_else(|| format!(".tools/flux/{name}").into()));
    assert!(path.is_file(), "{} is missing: run `make tools`, or set {variable}", path.display());
    path
}

/// The CRDs of the pinned controllers.
pub(crate) fn flux_crds() -> String {
    let path = repository().join(".tools/flux/crds.yaml");
    std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{}: {error}: run `make tools`", path.display()))
}

/// The major, minor and patch version of the controller that runs: the pinned one, unless a variable
/// such as `HELM_CONTROLLER_VERSION` names another.
pub fn controller_version(name: &str) -> [u32; 3] {
    let variable = format!("{}_VERSION", name.to_uppercase().replace('-', "_"));
    let given = env::var(variable).ok().filter(|it| !it.is_empty());
    let version = given.unwrap_or_else(|| {
        let pins = include_str!("../../tools/flux/go.mod").split_once(&format!("/{name} v"));
        pins.and_then(|(_, rest)| rest.split_whitespace().next()).expect("a pinned version").into()
    });
    let numbers = version.split('.').map(|it| it.parse().ok()).collect::<Option<Vec<_>>>();
    numbers.and_then(|it| it.try_into().ok()).expect("a version such as 1.5.5")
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

/// A number from the environment, such as a seed.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |it| it.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}
