use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::prelude::*;

/// Reads `web>api,db api>db db@2 -other>db`: `>` gives dependencies, `@` the label `step`, and `-`
/// marks a release that is not selected.
pub fn nodes(text: &str) -> Vec<Node> {
    let node = |word: &str| {
        let (name, needs) = word.split_once('>').unwrap_or((word, ""));
        let (name, step) = name.split_once('@').unwrap_or((name, "1"));
        Node {
            id: ObjectId::release("apps", name.trim_start_matches('-')),
            labels: [("step".to_owned(), step.to_owned())].into(),
            needs: needs
                .split_terminator(',')
                .map(|name| ObjectId::release("apps", name))
                .collect(),
            is_selected: !name.starts_with('-'),
        }
    };
    text.split_whitespace().map(node).collect()
}

fn steps(values: &[&str]) -> Steps {
    let step =
        |values| format!("- matchExpressions: [{{key: step, operator: In, values: [{values}]}}]\n");
    Steps::parse(&format!("steps:\n{}", values.iter().map(step).collect::<String>())).unwrap()
}

fn outline(plan: Result<Plan, PlanError>) -> String {
    let names = |wave: &Wave| wave.releases.iter().map(|id| &*id.name).join(" ");
    match plan {
        Ok(plan) => plan.waves.iter().map(names).join(" | "),
        Err(error) => error.to_string().replace("apps/", ""),
    }
}

#[test]
fn dependencies_make_the_waves() {
    for (releases, expected) in [
        ("", ""),
        ("web>api,jobs jobs>db api>db db alone", "alone db | api jobs | web"),
        ("web>absent", "web"),
        ("web>api -api>db db", "db | web"),
        ("web>x -x>y -y>x,db db", "db | web"),
        ("a>b -b>a", "a"),
        ("a>a", "the dependencies form a cycle: a -> a"),
        ("web>a a>b b>c c>a", "the dependencies form a cycle: a -> b -> c -> a"),
        ("a>b -b>c c>a", "the dependencies form a cycle: a -> b -> c -> a"),
    ] {
        assert_eq!(outline(plan(&nodes(releases), None)), expected, "{releases}");
    }
}

#[test]
fn dependencies_order_releases_within_a_step() {
    for (releases, expected) in [
        ("a@2>b b@2>c c@1 d@2", "c | b d | a"),
        ("a@1>b b@2", "a is in step 1, but depends on b in the later step 2"),
        ("a@1>x x@9>b b@2", "a is in step 1, but depends on b in the later step 2"),
    ] {
        assert_eq!(outline(plan(&nodes(releases), Some(&steps(&["1", "2"])))), expected);
    }
}

#[test]
fn what_steps_miss_or_select_twice_is_reported() {
    let plan = plan(&nodes("a@1 b@2 c@9 -d@9"), Some(&steps(&["1", "7", "1, 2"]))).unwrap();
    let messages: Vec<_> = plan.problems.iter().map(|problem| &problem.message).collect();
    let expected = [
        "apps/a is selected by steps 1 and 3, and takes step 1.",
        "apps/c is in no step, and is left alone.",
        "Step 2 has no release, and counts as complete.",
    ];
    assert_eq!(messages, expected);
    assert!(!plan.is_refused());
    assert_eq!(outline(Ok(plan)), "a | b");
}

#[test]
fn a_long_chain_does_not_overflow_the_stack() {
    let chain: String = (0..20_000).map(|n| format!("r{n}>r{} ", n + 1)).collect();
    assert_eq!(plan(&nodes(&chain), None).unwrap().waves.len(), 20_000);
}

/// Release `n` depends only on lower numbers, whose step is no later. The list is shuffled.
fn acyclic() -> impl Strategy<Value = Vec<Node>> {
    let release = (prop::collection::vec(any::<prop::sample::Index>(), 0..4), 0..5_u8);
    let build = |releases: Vec<(Vec<prop::sample::Index>, u8)>| {
        let words = releases.iter().enumerate().map(|(n, (needs, dice))| {
            let needs = needs.iter().filter(|_| n > 0).map(|need| format!("r{},", need.index(n)));
            let mark = if *dice == 0 { "-" } else { "" };
            format!("{mark}r{n}@{}>{} ", 1 + n / 10, needs.collect::<String>())
        });
        nodes(&words.collect::<String>())
    };
    prop::collection::vec(release, 0..30).prop_map(build).prop_shuffle()
}

fn wave_numbers(plan: &Plan) -> HashMap<&ObjectId, usize> {
    let waves = plan.waves.iter().enumerate();
    waves.flat_map(|(number, wave)| wave.releases.iter().map(move |id| (id, number))).collect()
}

/// Everything that `id` depends on, directly or not.
fn beneath<'a>(nodes: &'a [Node], id: &ObjectId) -> HashSet<&'a ObjectId> {
    let needs = nodes.iter().filter(|node| node.id == *id).flat_map(|node| &node.needs);
    needs.flat_map(|need| beneath(nodes, need).into_iter().chain([need])).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_selected_release_is_in_exactly_one_wave(nodes in acyclic(), by_steps: bool) {
        let plan = plan(&nodes, by_steps.then(|| steps(&["1", "2", "3"])).as_ref()).unwrap();
        let mut planned: Vec<_> = plan.releases().collect();
        planned.sort();
        let selected = nodes.iter().filter(|node| node.is_selected).map(|node| &node.id);
        prop_assert_eq!(planned, Vec::from_iter(BTreeSet::from_iter(selected)));
    }

    #[test]
    fn a_rollout_respects_every_edge_and_a_teardown_is_its_reverse(nodes in acyclic(), by_steps: bool) {
        let rollout = plan(&nodes, by_steps.then(|| steps(&["1", "2", "3"])).as_ref()).unwrap();
        let teardown = rollout.clone().reversed();
        let (up, down) = (wave_numbers(&rollout), wave_numbers(&teardown));
        for id in rollout.releases() {
            prop_assert_eq!(up[id] + down[id] + 1, rollout.waves.len());
            for dependency in beneath(&nodes, id).into_iter().filter(|id| up.contains_key(id)) {
                prop_assert!(up[dependency] < up[id] && down[id] < down[dependency]);
            }
        }
    }

    #[test]
    fn the_order_of_the_input_does_not_matter(mut nodes in acyclic()) {
        let waves = plan(&nodes, None).unwrap().waves;
        nodes.sort_by(|a, b| a.id.cmp(&b.id));
        prop_assert_eq!(plan(&nodes, None).unwrap().waves, waves);
    }

    #[test]
    fn a_reported_cycle_is_a_real_one(mut nodes in acyclic()) {
        nodes.iter_mut().for_each(|node| node.is_selected = true);
        let ends = nodes.iter().find_map(|top| Some((top.id.clone(), beneath(&nodes, &top.id).into_iter().min()?.clone())));
        prop_assume!(ends.is_some());
        let (top, bottom) = ends.unwrap();
        nodes.iter_mut().find(|node| node.id == bottom).unwrap().needs.insert(top);
        let Err(PlanError::Cycle(path)) = plan(&nodes, None) else { panic!("no cycle was found") };
        prop_assert!(path.len() > 2 && path.first() == path.last());
        for pair in path.windows(2) {
            prop_assert!(nodes.iter().any(|node| node.id == pair[0] && node.needs.contains(&pair[1])));
        }
    }
}
