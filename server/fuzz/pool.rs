//! A thread for each worker. The threads do the tasks that are due, and with none of those, tasks that may be due later.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use anyhow::Result;

use super::worker::Worker;
use crate::c::STACK_SIZE;
use crate::sync::lock;

/// Whoever takes the function out runs it, so a task can wait in both queues.
type Work<'a> = Arc<Mutex<Option<Box<dyn FnOnce(&mut Worker) + Send + 'a>>>>;

/// Work for one worker, and where its result arrives.
pub struct Task<'a, R> {
    work: Work<'a>,
    result: Receiver<std::thread::Result<R>>,
}

#[derive(Default)]
struct Queues<'a> {
    due: VecDeque<Work<'a>>,
    speculative: VecDeque<Work<'a>>,
    is_closed: bool,
}

#[derive(Default)]
pub struct Pool<'a> {
    queues: Mutex<Queues<'a>>,
    has_changed: Condvar,
}

/// Ends the threads, also on a panic.
struct Closer<'p, 'a>(&'p Pool<'a>);

impl<'a, R: Send + 'a> Task<'a, R> {
    pub fn new(work: impl FnOnce(&mut Worker) -> R + Send + 'a) -> Self {
        let (sender, result) = mpsc::channel();
        let work =
            move |worker: &mut Worker| _ = sender.send(catch_unwind(AssertUnwindSafe(|| work(worker))));
        Self { work: Arc::new(Mutex::new(Some(Box::new(work)))), result }
    }

    /// The task has to have been started.
    pub fn wait(self) -> R {
        self.result.recv().expect("a task holds its own sender").unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl<'a> Pool<'a> {
    /// The threads last as long as `body`. Tasks that have not begun by its end are dropped.
    pub fn with<R>(workers: &mut [Worker], body: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        let pool = &Self::default();
        std::thread::scope(|scope| {
            let _closer = Closer(pool);
            for worker in workers {
                std::thread::Builder::new()
                    .stack_size(STACK_SIZE)
                    .spawn_scoped(scope, || pool.serve(worker))?;
            }
            body(pool)
        })
    }

    /// Tasks begin in the order in which they are started.
    pub fn start<R>(&self, task: &Task<'a, R>) {
        lock(&self.queues).due.push_back(task.work.clone());
        self.has_changed.notify_one();
    }

    /// Names the tasks for idle workers, in place of those named before.
    pub fn speculate<'t, R: 't>(&self, tasks: impl Iterator<Item = &'t Task<'a, R>>)
    where
        'a: 't,
    {
        lock(&self.queues).speculative = tasks.map(|it| it.work.clone()).collect();
        self.has_changed.notify_all();
    }

    /// Does `work` on each item.
    pub fn map<T: Send + 'a, R: Send + 'a>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(&mut Worker, T) -> R + Copy + Send + 'a,
    ) -> Vec<R> {
        let tasks = Vec::from_iter(items.into_iter().map(|item| Task::new(move |worker| work(worker, item))));
        tasks.iter().for_each(|task| self.start(task));
        tasks.into_iter().map(Task::wait).collect()
    }

    fn serve(&self, worker: &mut Worker) {
        while let Some(next) = self.next() {
            let work = lock(&next).take();
            if let Some(work) = work {
                work(worker);
            }
        }
    }

    fn next(&self) -> Option<Work<'a>> {
        let is_idle = |it: &mut Queues| !it.is_closed && it.due.is_empty() && it.speculative.is_empty();
        let mut queues =
            self.has_changed.wait_while(lock(&self.queues), is_idle).unwrap_or_else(PoisonError::into_inner);
        if queues.is_closed {
            None
        } else {
            queues.due.pop_front().or_else(|| queues.speculative.pop_front())
        }
    }
}

impl Drop for Closer<'_, '_> {
    fn drop(&mut self) {
        lock(&self.0.queues).is_closed = true;
        self.0.has_changed.notify_all();
    }
}
