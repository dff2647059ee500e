//! Sorts the paths of a repository's files in memory that does not grow with their number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result};

const PATHS_IN_MEMORY: usize = 4096;
const CANNOT_SPOOL: &str = "cannot keep the list of files in the temporary folder";

#[derive(Default)]
pub struct SortedPaths {
    latest: Vec<PathBuf>,
    /// Each is sorted.
    earlier: Vec<File>,
}

type Run<'a> = Box<dyn Iterator<Item = Result<PathBuf>> + 'a>;

impl SortedPaths {
    pub fn add(&mut self, path: PathBuf) -> Result<()> {
        self.latest.push(path);
        if self.latest.len() == PATHS_IN_MEMORY {
            self.spool().context(CANNOT_SPOOL)?;
        }
        Ok(())
    }

    fn spool(&mut self) -> Result<()> {
        self.latest.sort();
        let mut file = BufWriter::new(tempfile::tempfile()?);
        for path in self.latest.drain(..) {
            serde_json::to_writer(&mut file, path.as_os_str())?;
        }
        self.earlier.push(file.into_inner()?);
        Ok(())
    }

    /// In order, and each once. Only one such iterator can be in use at a time.
    pub fn iter(&self) -> Result<impl Iterator<Item = Result<PathBuf>>> {
        let mut latest = self.latest.clone();
        latest.sort();
        let mut runs: Vec<Run<'_>> = vec![Box::new(latest.into_iter().map(Ok))];
        for mut file in &self.earlier {
            file.rewind().context(CANNOT_SPOOL)?;
            let names = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter::<OsString>();
            runs.push(Box::new(names.map(|name| Ok(name.context(CANNOT_SPOOL)?.into()))));
        }
        let mut heads = BinaryHeap::new();
        let mut to_read: Vec<_> = (0..runs.len()).collect();
        let mut previous = None;
        let mut next = move || loop {
            for run in to_read.drain(..) {
                heads.extend(runs[run].next().transpose()?.map(|path| Reverse((path, run))));
            }
            let Some(Reverse((path, run))) = heads.pop() else { return Ok(None) };
            to_read.push(run);
            if previous.replace(path.clone()).as_ref() != Some(&path) {
                return Ok(Some(path));
            }
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}

#[test]
fn more_paths_than_fit_in_memory_come_back_in_order_and_once() {
    let count = PATHS_IN_MEMORY * 2 + 1;
    let path = |number: usize| PathBuf::from(format!("apps/{number:05}.yaml"));
    let mut paths = SortedPaths::default();
    for number in (0..count).rev().chain([7]) {
        paths.add(path(number)).unwrap();
    }
    for _ in 0..2 {
        assert!(paths.iter().unwrap().map(Result::unwrap).eq((0..count).map(path)));
    }
}
