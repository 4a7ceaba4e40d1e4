//! Many tasks in a pool of 64 pages. A step takes 8 pages one by one, and yields after each.

use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use retry_coverage::pool::{Pool, Task};
use retry_coverage::{OutOfMemory, with_retry};

const PAGE: usize = 4096;
const STEPS: usize = 40_000;
const RUNS: usize = 5;

#[derive(Clone, Copy, Default)]
struct Tally {
    failed: usize,
    most_attempts: usize,
    longest: Duration,
}

impl Tally {
    fn of<T, E>(outcome: Result<T, E>, attempts: usize, since: Instant) -> Self {
        Self { failed: outcome.is_err().into(), most_attempts: attempts, longest: since.elapsed() }
    }

    fn add(self, other: Self) -> Self {
        Self {
            failed: self.failed + other.failed,
            most_attempts: self.most_attempts.max(other.most_attempts),
            longest: self.longest.max(other.longest),
        }
    }
}

/// `start` gives a task's step. The time includes starting and ending the threads.
fn on_threads<Step>(pool: &Pool, tasks: usize, start: impl Fn(&Task) -> Step + Sync) -> Tally
where
    Step: Fn() -> Result<(), OutOfMemory>,
{
    let all_ready = Barrier::new(tasks);
    let work = || {
        let task = pool.task();
        let step = start(&task);
        all_ready.wait();
        let timed = |_| {
            let (since, mut attempts) = (Instant::now(), 0);
            let outcome = with_retry(|| {
                attempts += 1;
                step()
            });
            Tally::of(outcome, attempts, since)
        };
        (0..STEPS / tasks).map(timed).fold(Tally::default(), Tally::add)
    };
    thread::scope(|threads| {
        let spawned = Vec::from_iter((0..tasks).map(|_| threads.spawn(work)));
        spawned.into_iter().map(|it| it.join().unwrap()).fold(Tally::default(), Tally::add)
    })
}

fn threads(pool: &Pool, tasks: usize) -> Tally {
    on_threads(pool, tasks, |task| {
        let consumer = task.consumer("step");
        move || {
            let page = |_| consumer.page(PAGE).inspect(|_| thread::yield_now());
            (0..8).map(page).collect::<Result<Vec<_>, _>>().map(drop)
        }
    })
}

/// Here a step takes one page, and keeps it until it is spilled.
fn spilling(pool: &Pool, tasks: usize) -> Tally {
    on_threads(pool, tasks, |task| {
        let pages = Arc::new(Mutex::new(Vec::new()));
        let spilled = pages.clone();
        let consumer = task.spilling_consumer("sorter", move |_, _| {
            spilled.lock().unwrap().clear();
            Ok(())
        });
        move || consumer.page(PAGE).map(|page| pages.lock().unwrap().push(page))
    })
}

fn futures(pool: &Pool, tasks: usize) -> Tally {
    let work = |task: Task| async move {
        let (consumer, mut tally) = (task.consumer("step"), Tally::default());
        for _ in 0..STEPS / tasks {
            let (since, mut attempts) = (Instant::now(), 0);
            let step = async |_: &mut ()| {
                attempts += 1;
                let mut pages = Vec::new();
                for _ in 0..8 {
                    pages.push(consumer.try_page_exact(PAGE)?);
                    tokio::task::yield_now().await;
                }
                Ok::<_, OutOfMemory>(())
            };
            let outcome = task.retry().run_async(&mut (), step).await;
            tally = tally.add(Tally::of(outcome, attempts, since));
        }
        tally
    };
    let (runtime, local) =
        (tokio::runtime::Builder::new_current_thread().build(), tokio::task::LocalSet::new());
    let spawned = Vec::from_iter((0..tasks).map(|_| local.spawn_local(work(pool.task()))));
    local.block_on(&runtime.unwrap(), async {
        let mut tally = Tally::default();
        for task in spawned {
            tally = tally.add(task.await.unwrap());
        }
        tally
    })
}

pub fn measure() {
    type Load = fn(&Pool, usize) -> Tally;
    let loads: [(_, Load, _); 3] = [
        ("threads", threads, [8, 100, 1000]),
        ("futures", futures, [8, 100, 10_000]),
        ("spilling threads", spilling, [8, 20, 200]),
    ];
    println!(
        "{:<24}{:>12}{:>8}{:>8}{:>15}{:>14}",
        "tasks", "CPU a step", "ratio", "failed", "most attempts", "longest step"
    );
    for (name, load, sizes) in loads {
        let mut least = None;
        for tasks in sizes {
            let mut runs = [(); RUNS].map(|()| {
                let (pool, start) = (Pool::new(64 * PAGE), ProcessTime::now());
                let tally = load(&pool, tasks);
                (start.elapsed().as_secs_f64() * 1e6 / STEPS as f64, tally)
            });
            runs.sort_by(|a, b| a.0.total_cmp(&b.0));
            let micros = runs[RUNS / 2].0;
            let Tally { failed, most_attempts, longest } =
                runs.into_iter().map(|run| run.1).fold(Tally::default(), Tally::add);
            let (tasks, ratio) = (format!("{tasks} {name}"), micros / *least.get_or_insert(micros));
            println!(
                "{tasks:<24}{micros:>9.2} µs{ratio:>8.2}{failed:>8}{most_attempts:>15}{longest:>14.1?}"
            );
        }
    }
}
