//! What the tests share: a guarded cluster, and reading the command's events.

use helmfence_harness::{
    Actor, ControlPlane, HelmController, HelmRelease, Process, ReleaseRef, Run, Scratch, eventually,
};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_helmfence");

pub struct Fixture {
    pub plane: &'static ControlPlane,
    pub admin: Actor,
    /// Runs the commands. May write HelmReleases, and lacks the `override` verb.
    pub user: Actor,
    pub flux: HelmController,
    pub namespace: String,
    files: Scratch,
}

impl Fixture {
    pub async fn new() -> Self {
        let plane = crate::guard::fixture::shared().await.plane();
        Self {
            plane,
            admin: plane.admin(),
            user: plane.user(&plane.unique("alice")),
            flux: HelmController::new(plane).await,
            namespace: plane.namespace("order").await,
            files: Scratch::create(),
        }
    }

    pub async fn as_admin() -> Self {
        let fixture = Self::new().await;
        Self { user: fixture.admin.clone(), ..fixture }
    }

    pub fn release(&self, name: &str) -> HelmRelease {
        HelmRelease::new(&self.namespace, name)
    }

    pub async fn install(&self, release: HelmRelease) -> Value {
        self.flux.install(&release.build()).await
    }

    /// `db`, and `web`, which depends on it.
    pub async fn pair(&self) -> [Value; 2] {
        let db = self.install(self.release("db")).await;
        let web = self.install(self.release("web").depends_on(&db)).await;
        [db, web]
    }

    /// `db`, `api`, `jobs` and `web` across two namespaces, with the selector that finds them.
    /// Two edges are `dependsOn`, and two are the annotation.
    pub async fn diamond(&self) -> ([Value; 4], String) {
        let other = self.plane.namespace("order").await;
        let release =
            |namespace, name| HelmRelease::new(namespace, name).label("stack", &self.namespace);
        let reference = |namespace, name| {
            format!("helm.toolkit.fluxcd.io/namespaces/{namespace}/HelmRelease/{name}")
        };
        let (own, key) = (self.namespace.as_str(), "config.kubernetes.io/depends-on");
        let db = self.install(release(&other, "db")).await;
        let api = self.install(release(own, "api").depends_on(&db)).await;
        let jobs =
            self.install(release(&other, "jobs").annotation(key, &reference(&*other, "db"))).await;
        let web = release(own, "web").depends_on(&jobs).annotation(key, &reference(own, "api"));
        ([db, api, jobs, self.install(web).await], format!("stack={own}"))
    }

    pub async fn hold(&self, release: &Value, hold: &str) {
        let ReleaseRef { namespace, name } = release.into();
        let share = HelmRelease::partial(&namespace, &name).suspend(true).build();
        self.admin.apply(&share, &format!("helmfence-hold/{hold}")).await.ok();
    }

    pub async fn read(&self, release: &Value) -> Value {
        self.admin.get(release).await.ok()
    }

    pub async fn is_suspended(&self, release: &Value) -> bool {
        self.read(release).await["spec"]["suspend"] == true
    }

    pub async fn is_terminating(&self, release: &Value) -> bool {
        self.read(release).await["metadata"]["deletionTimestamp"].is_string()
    }

    /// Plays Flux's part in a delete, once that has come.
    pub async fn uninstall_when_deleted(&self, release: &Value) {
        eventually("the release is deleted", || self.is_terminating(release)).await;
        self.flux.reconcile(release).await.unwrap();
    }

    /// Plays Flux's part in a resume, once that has come.
    pub async fn reconcile_when_resumed(&self, release: &Value) {
        eventually("the release is resumed", || async { !self.is_suspended(release).await }).await;
        self.flux.reconcile(release).await.unwrap();
    }

    /// Gives the path.
    pub fn file(&self, name: &str, text: impl AsRef<[u8]>) -> String {
        self.files.write(name, text).display().to_string()
    }

    pub fn manifests(&self, documents: &[&Value]) -> String {
        self.file(
            "manifests.yaml",
            documents.iter().map(|it| format!("---\n{it}\n")).collect::<String>(),
        )
    }

    /// Starts `helmfence` with the words of `line`, in which `NS` is the fixture's namespace.
    pub fn start(&self, line: &str) -> Process {
        let words = line.split_whitespace().map(|word| match word.strip_prefix("NS") {
            Some(rest) => format!("{}{rest}", self.namespace),
            None => word.to_owned(),
        });
        Process::spawn(self.user.command(BINARY).args(words))
    }

    pub async fn run(&self, line: &str) -> Run {
        self.start(line).finish().await
    }
}

pub fn id(release: &Value) -> String {
    ReleaseRef::from(release).to_string()
}

pub fn events(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).expect("one event a line")).collect()
}

/// The first event of this type.
#[track_caller]
pub fn event(run: &Run, kind: &str) -> Value {
    let found = events(&run.stdout).into_iter().find(|event| event["type"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} event in {run}"))
}

/// The plan's waves without their namespaces, as `web | api jobs | db`.
pub fn waves(run: &Run) -> String {
    let waves: Vec<Vec<String>> =
        serde_json::from_value(event(run, "plan")["waves"].take()).unwrap();
    let names = |wave: &Vec<String>| {
        let mut names: Vec<_> = wave.iter().map(|id| id.split_once('/').unwrap().1).collect();
        names.sort();
        names.join(" ")
    };
    waves.iter().map(names).collect::<Vec<_>>().join(" | ")
}

/// The kinds of the plan's problems, with `!` after each that blocks.
pub fn problems(run: &Run) -> Vec<String> {
    let describe = |problem: &Value| {
        let mark = if problem["blocking"] == true { "!" } else { "" };
        format!("{}{mark}", problem["kind"].as_str().unwrap())
    };
    event(run, "plan")["problems"].as_array().unwrap().iter().map(describe).collect()
}

/// Asserts the exit code, and that the output has these words.
#[track_caller]
pub fn assert_ends(run: &Run, code: i32, words: &str) {
    let is_said = run.stdout.contains(words) || run.stderr.contains(words);
    assert!(run.code == code && is_said, "expected exit {code} and {words:?}, got {run}");
}

pub async fn wait_for_output(process: &Process, words: &str) {
    eventually(&format!("the command says {words:?}"), || async {
        process.assert_running();
        let stdout = process.stdout();
        stdout.contains(words).then_some(()).ok_or(stdout)
    })
    .await;
}
