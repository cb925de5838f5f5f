//! The blocks of code on a page of the manual.

use helmfence_harness::repository;
use serde_json::Value;

/// Dropping it fails the test if a block of commands has not been taken.
pub struct Page {
    path: String,
    /// Each with its language.
    blocks: Vec<(String, String)>,
}

impl Page {
    pub fn read(path: &str) -> Self {
        let text = std::fs::read_to_string(repository().join(path)).unwrap();
        let blocks = text.split("```").skip(1).step_by(2).map(|block| {
            let (language, code) = block.split_once('\n').unwrap();
            (language.to_owned(), code.to_owned())
        });
        Self { path: path.to_owned(), blocks: blocks.collect() }
    }

    pub fn guide(name: &str) -> Self {
        Self::read(&format!("docs/guides/{name}.md"))
    }

    /// The first remaining block that has these words.
    pub fn take(&mut self, words: &str) -> String {
        let place = self.blocks.iter().position(|(_, code)| code.contains(words));
        self.blocks.remove(place.unwrap_or_else(|| panic!("{} lacks {words:?}", self.path))).1
    }

    /// The same among the blocks of commands, where a sample of output has those words too.
    pub fn commands(&mut self, words: &str) -> String {
        let place = self.blocks.iter().position(|it| it.0 == "sh" && it.1.contains(words));
        self.blocks.remove(place.unwrap_or_else(|| panic!("{} lacks {words:?}", self.path))).1
    }

    /// For a test that leaves the page's other blocks to another.
    pub fn only(mut self, words: &str) -> String {
        let block = self.take(words);
        self.blocks.clear();
        block
    }

    pub fn yaml(&mut self, words: &str) -> Value {
        helmfence_core::yaml::parse(&self.take(words)).unwrap().unwrap()
    }
}

/// Asserts that the output has all that the manual shows. A sample may wrap its lines, and `…` stands
/// for what it leaves out.
#[track_caller]
pub fn assert_shows(sample: &str, output: &str) {
    let in_one_line = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let output = in_one_line(output);
    for part in sample.split('…').map(in_one_line) {
        assert!(output.contains(&part), "{part:?} is not in {output:?}");
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let left = Vec::from_iter(self.blocks.iter().filter(|(language, _)| language == "sh"));
        assert!(left.is_empty() || std::thread::panicking(), "{}: not run: {left:?}", self.path);
    }
}
