//! The manual's links and flags lead somewhere.

use super::*;

fn pages() -> Vec<PathBuf> {
    let files = [root().to_owned(), root().join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// As GitHub derives them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_ ".contains(*letter);
    let anchor = |heading: &str| heading.chars().filter(is_kept).collect::<String>().trim().replace(' ', "-");
    fs::read_to_string(page).unwrap().to_lowercase().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_has_its_file_and_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_example_command_has_its_flags() {
    let (mut checked, mut unknown) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let indented = text.lines().filter_map(|line| line.strip_prefix("    crdplan "));
        for words in indented.map(|example| shlex::split(example).unwrap()) {
            let help = String::from_utf8(crdplan(&format!("{} --help", words[0])).stdout).unwrap();
            let flags = words.iter().take_while(|word| *word != "|").filter(|word| word.starts_with("--"));
            for flag in flags.map(|word| word.split('=').next().unwrap()) {
                checked += 1;
                if !help.split([' ', '\n', '[']).any(|word| word == flag) {
                    unknown.push(format!("{}: {} {flag}", page.display(), words[0]));
                }
            }
        }
    }
    assert!(checked > 0 && unknown.is_empty(), "{unknown:#?}");
}
