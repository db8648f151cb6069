//! A private thread pool, in which the calling thread works too.

use std::sync::{Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Multiplications below which waking another thread costs more than it saves.
const WORTH_A_THREAD: usize = 1_500_000;

/// The pool, and the process that started it: a forked child inherits the pool but not its threads.
static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);

fn pool() -> Option<&'static ThreadPool> {
    // A lock held by another thread at the moment of a fork is never released, so never wait for it.
    let mut slot = POOL.try_lock().ok()?;
    let process = std::process::id();
    if slot.is_none_or(|(owner, _)| owner != process) {
        let others = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
        let builder = ThreadPoolBuilder::new().num_threads(others).thread_name(|i| format!("slopewise-{i}"));
        *slot = Some((process, Box::leak(Box::new(builder.build().ok()?))));
    }
    slot.map(|(_, pool)| pool)
}

/// Applies `task` to every item and returns the results in order. `work` is about the total of multiplications.
pub fn map<T: Send, R: Send>(
    threads: usize,
    work: usize,
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    let threads = threads.min(items.len()).min(1 + work / WORTH_A_THREAD);
    let Some(pool) = (threads > 1).then(pool).flatten() else {
        return items.into_iter().map(task).collect();
    };
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        while let Some((item, result)) = next() {
            *result = Some(task(item));
        }
    };
    pool.in_place_scope(|scope| {
        for _ in 0..(threads - 1).min(pool.current_num_threads()) {
            scope.spawn(|_| drain());
        }
        drain();
    });
    results.into_iter().flatten().collect()
}
