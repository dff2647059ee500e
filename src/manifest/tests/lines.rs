use super::*;

/// The lines of dotted paths in the last object of `text`.
fn lines(text: &str, paths: &[&str]) -> Vec<usize> {
    let file = file(text);
    let start = read_all(&[file.path().into()]).unwrap().pop().unwrap().location;
    lines_of(&start, &paths.iter().map(|path| path.split('.').map(String::from).collect()).collect::<Vec<_>>())
}

#[test]
fn block_yaml() {
    let text = "apiVersion: a/v1\nkind: A\nspec: {}\n---\n# note\napiVersion: a/v1\nkind: A\nspec:
  text: |
    stops: not a key
  prose: it goes
    - on [and on
  stops:
  - &first
    on: 1
  # note
  - - 'a
      b'
    - \"wait\": 2
      last: *first
  seats: 3
";
    let paths = ["spec.stops", "spec.stops.0.true", "spec.stops.1.1.wait", "spec.stops.1.1.last", "spec.seats"];
    assert_eq!(lines(text, &paths), [13, 15, 19, 20, 21]);
    assert_eq!(lines(text, &["spec.stops.1.7.a", "spec.text.stops", "status"]), [17, 9, 6]);
}

#[test]
fn flow_yaml() {
    let text =
        format!("{HEAD}rules: [{{crd: a,\n  move: {{to: 'x]'}}}}, # ,\n  {{}},\n  {{drop:\n    {{path: b}}}}]\n");
    assert_eq!(lines(&text, &["rules.0.move.to", "rules.1", "rules.2.drop.path"]), [4, 5, 7]);
}

#[test]
fn items_of_lists() {
    let dump = list(&[bus("a"), bus("b")]);
    assert_eq!(lines(&to_yaml(&dump), &["kind", "metadata.name", "metadata.resourceVersion"]), [8, 10, 9]);
    assert_eq!(lines(&pretty(&dump), &["kind", "metadata.name", "metadata.resourceVersion"]), [13, 15, 14]);
    assert_eq!(lines(&dump.to_string(), &["metadata.name"]), [1]);
    let cuddled = "{\n apiVersion: v1,\n items: [{\n  apiVersion: a/v1,\n  kind: A,\n }],\n kind: List,\n}\n";
    assert_eq!(lines(cuddled, &["kind"]), [5]);
}

#[test]
fn many_documents_of_one_file_in_every_layout() {
    // The first list is parsed whole, and the second is split into its items.
    for items in [buses(3, 10), buses(30, 20_000)] {
        let stream = |write: fn(&Value) -> String| items.iter().map(write).collect::<Vec<_>>().join("\n---\n");
        for text in [to_yaml(&list(&items)), pretty(&list(&items)), stream(to_yaml), stream(pretty)] {
            let file = file(&text);
            let documents = read_all(&[file.path().into()]).unwrap();
            let path = vec!["spec".to_owned(), "padding".to_owned()];
            let wanted: Vec<_> = documents.into_iter().rev().map(|it| (it.location, vec![path.clone()])).collect();
            let expected = text.lines().zip(1..).filter(|(line, _)| line.contains("padding"));
            assert!(lines_of_many(&wanted).into_iter().rev().eq(expected.map(|(_, number)| vec![number])));
        }
    }
}

#[test]
fn input_that_cannot_be_read_again_gives_its_first_line() {
    for file in ["-", "no/such.yaml"] {
        assert_eq!(lines_of(&Location { file: file.into(), line: 7 }, &[vec!["spec".into()]]), [7]);
    }
}
