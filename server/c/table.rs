//! A short list for each point or expression of a function, all in one allocation.

use std::marker::PhantomData;
use std::ops::Index;

pub struct Table<K, T> {
    /// Where each key's list starts, and where the last one ends.
    starts: Box<[u32]>,
    items: Box<[T]>,
    key: PhantomData<K>,
}

impl<K: Copy + Into<usize>, T> Table<K, T> {
    /// A key's items keep their order.
    pub fn new(keys: usize, mut pairs: Vec<(K, T)>) -> Self {
        pairs.sort_by_key(|&(key, _)| key.into());
        let mut starts = vec![0; keys + 1];
        for &(key, _) in &pairs {
            starts[key.into() + 1] += 1;
        }
        for index in 0..keys {
            starts[index + 1] += starts[index];
        }
        let items = pairs.into_iter().map(|(_, item)| item).collect();
        Self { starts: starts.into(), items, key: PhantomData }
    }
}

impl<K: Into<usize>, T> Index<K> for Table<K, T> {
    type Output = [T];

    fn index(&self, key: K) -> &[T] {
        let index = key.into();
        &self.items[self.starts[index] as usize..self.starts[index + 1] as usize]
    }
}
