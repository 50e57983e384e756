//! Values from several crossings can meet in one expression. A reader gets that as one finding, with the other ways to it.

use rustc_hash::FxHashMap;

use super::join;
use crate::finding::{Finding, Status};

/// In the order of their first members. Those whose `finding`s are in different states stay apart.
pub fn by_expression<T: Copy>(
    all: impl IntoIterator<Item = T>,
    finding: impl Fn(&T) -> &Finding,
) -> Vec<Vec<T>> {
    let (mut groups, mut indexes) = (Vec::<Vec<T>>::new(), FxHashMap::default());
    for item in all {
        let own = finding(&item);
        let site = own.site.as_ref().filter(|it| it.unit.is_some() && own.status != Status::Dismissed);
        let kind = (own.status, own.attacker.clone(), own.is_decoy(), own.is_leak());
        let key = site.map(|it| (it.file.clone(), it.span, kind));
        let index = key.map_or(groups.len(), |it| *indexes.entry(it).or_insert(groups.len()));
        groups.resize(groups.len().max(index + 1), Vec::new());
        groups[index].push(item);
    }
    groups
}

/// "`read_title` (3fa85f645717) and `read_name` (9b1deb4d3b7d)"
pub fn other_ways(others: &[&Finding]) -> Option<String> {
    let way = |it: &&Finding| format!("`{}` ({})", it.entry.as_deref().unwrap_or("?"), it.id);
    (!others.is_empty()).then(|| join(others.iter().map(way)))
}
