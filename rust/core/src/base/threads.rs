//! A private thread pool, in which the calling thread works too.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::base::error::{Error, Result};

/// Multiplications below which waking another thread costs more than it saves.
const WORTH_A_THREAD: usize = 1_500_000;

/// The pool, and the process that started it: a forked child inherits the pool but not its threads.
static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);

/// Counts the calls that have used the pool.
static CALLS: AtomicUsize = AtomicUsize::new(0);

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

/// Waits without sleeping, but not for long: waking a thread can take as long as a chunk's work.
fn spin_while(mut waiting: impl FnMut() -> bool) {
    let start = Instant::now();
    while waiting() && start.elapsed() < Duration::from_micros(500) {
        std::thread::yield_now();
    }
}

/// Keeps this pool thread awake for the next call, which in a stream is usually moments away.
fn linger() {
    let calls = CALLS.load(Ordering::Relaxed);
    rayon::spawn(move || spin_while(|| CALLS.load(Ordering::Relaxed) == calls));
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
    let helpers = (threads - 1).min(pool.current_num_threads());
    CALLS.fetch_add(1, Ordering::Relaxed);
    let unfinished = AtomicUsize::new(helpers);
    pool.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                drain();
                linger();
                unfinished.fetch_sub(1, Ordering::Release);
            });
        }
        drain();
        spin_while(|| unfinished.load(Ordering::Acquire) > 0);
    });
    results.into_iter().flatten().collect()
}

/// Set by the host program: says whether its user wants the current call stopped.
pub static SHOULD_STOP: OnceLock<fn() -> bool> = OnceLock::new();

/// Asks the host, at most ten times a second, and never from one of the pool's threads.
fn should_stop() -> bool {
    thread_local!(static ASKED: Cell<Instant> = Cell::new(Instant::now()));
    if rayon::current_thread_index().is_some() || ASKED.get().elapsed() < Duration::from_millis(100) {
        return false;
    }
    ASKED.set(Instant::now());
    SHOULD_STOP.get().is_some_and(|ask| ask())
}

/// `map` for tasks that can fail, and that together may take long enough to be interrupted.
pub fn try_map<T: Send, R: Send>(
    threads: usize,
    work: usize,
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let stopped = AtomicBool::new(false);
    let results = map(threads, work, items, |item| {
        if stopped.load(Ordering::Relaxed) || should_stop() {
            stopped.store(true, Ordering::Relaxed);
            return Err(Error::Interrupted);
        }
        task(item)
    });
    if stopped.into_inner() { Err(Error::Interrupted) } else { results.into_iter().collect() }
}
