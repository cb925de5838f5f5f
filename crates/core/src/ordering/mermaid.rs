//! A plan as a Mermaid flowchart.

use std::collections::HashMap;

use super::Plan;
use crate::prelude::*;

impl Plan {
    /// The lines of the chart: a box for each wave, and an arrow to each dependency. Releases
    /// outside the plan stand outside the boxes.
    pub fn mermaid(&self) -> Vec<String> {
        let mut lines = vec!["flowchart LR".to_owned()];
        let mut numbers = HashMap::new();
        let mut node = |id: &ObjectId| {
            let next = numbers.len();
            match *numbers.entry(id.clone()).or_insert(next) {
                number if number == next => format!("r{number}[\"{}\"]", label(id)),
                number => format!("r{number}"),
            }
        };
        for (wave, number) in self.waves.iter().zip(1..) {
            lines.push(format!("  subgraph wave{number} [\"Wave {number}\"]"));
            lines.extend(wave.releases.iter().map(|id| format!("    {}", node(id))));
            lines.push("  end".to_owned());
        }
        for (dependent, dependency) in &self.edges {
            lines.push(format!("  {} -->|needs| {}", node(dependent), node(dependency)));
        }
        lines
    }
}

/// `spec.dependsOn` may name anything, so all but a name's characters become entities.
fn label(id: &ObjectId) -> String {
    let escape = |c: char| match c {
        'a'..='z' | '0'..='9' | '-' | '.' | '/' => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    id.to_string().chars().map(escape).collect()
}

#[cfg(test)]
#[test]
fn waves_are_boxes_and_a_strange_name_stays_text() {
    let plan = super::plan(&super::waves::tests::nodes("web>db db>\"x"), None).unwrap();
    let expected = r#"flowchart LR
  subgraph wave1 ["Wave 1"]
    r0["apps/db"]
  end
  subgraph wave2 ["Wave 2"]
    r1["apps/web"]
  end
  r1 -->|needs| r0
  r0 -->|needs| r2["apps/#34;x"]"#;
    assert_eq!(plan.mermaid().join("\n"), expected);
}
