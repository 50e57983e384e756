//! A short list for each point of a graph, all in one allocation.

use std::ops::Index;

use super::graph::Point;

pub struct Table<T> {
    /// Where each point's list starts, and where the last one ends.
    starts: Box<[u32]>,
    items: Box<[T]>,
}

impl<T> Table<T> {
    /// A point's items keep their order.
    pub fn new(points: usize, mut pairs: Vec<(Point, T)>) -> Self {
        pairs.sort_by_key(|(point, _)| *point);
        let mut starts = vec![0; points + 1];
        for (point, _) in &pairs {
            starts[point.index() + 1] += 1;
        }
        for index in 0..points {
            starts[index + 1] += starts[index];
        }
        Self { starts: starts.into(), items: pairs.into_iter().map(|(_, item)| item).collect() }
    }
}

impl<T> Index<Point> for Table<T> {
    type Output = [T];

    fn index(&self, point: Point) -> &[T] {
        &self.items[self.starts[point.index()] as usize..self.starts[point.index() + 1] as usize]
    }
}
