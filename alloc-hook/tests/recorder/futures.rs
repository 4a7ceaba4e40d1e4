//! A scope follows its future across `.await` and threads, and covers no other task.

use retry_coverage::{Context, FutureExt, label, scope};
use tokio::runtime::Builder;
use tokio::sync::mpsc;
use tokio::task::yield_now;

use crate::support::{allocate_once, workload};

const PAIRS: u64 = 8;
const TURNS: u64 = 50;
/// Far above what tokio allocates for itself inside a poll.
const LARGE: u64 = 1 << 20;

async fn covered_task(to_neighbour: mpsc::Sender<()>, mut replies: mpsc::Receiver<()>) {
    for _ in 0..TURNS {
        to_neighbour.send(()).await.unwrap();
        replies.recv().await.unwrap();
        allocate_once(LARGE as usize);
    }
}

/// Allocates only while the covered task is in the middle of its scope.
async fn neighbour_task(mut requests: mpsc::Receiver<()>, replies: mpsc::Sender<()>) {
    while requests.recv().await.is_some() {
        allocate_once(10);
        replies.send(()).await.unwrap();
    }
}

fn assert_only_the_covered_tasks_are_covered(mut builder: Builder) {
    let run = workload(|| {
        let runtime = builder.build().unwrap();
        let mut tasks = Vec::new();
        for _ in 0..PAIRS {
            let ((ask, asked), (reply, replied)) = (mpsc::channel(1), mpsc::channel(1));
            tasks.push(runtime.spawn(covered_task(ask, replied).in_retry_scope()));
            tasks.push(runtime.spawn(neighbour_task(asked, reply)));
        }
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    })
    .run();
    let (rows, turns) = (run.rows(), PAIRS * TURNS);
    let uncovered = rows.status("uncovered").through("allocate_once");
    assert_eq!(uncovered.totals(), (turns, turns * 10));
    assert_eq!(uncovered.through("neighbour_task").totals(), (turns, turns * 10));
    assert_eq!(rows.status("covered").totals().1 / LARGE, turns);
    assert_eq!(rows.status("nested").totals(), (0, 0));
}

#[test]
fn a_covered_future_hides_no_neighbour_on_a_single_threaded_runtime() {
    assert_only_the_covered_tasks_are_covered(Builder::new_current_thread());
}

#[test]
fn a_covered_future_hides_no_neighbour_on_a_multi_threaded_runtime() {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(4);
    assert_only_the_covered_tasks_are_covered(builder);
}

async fn allocate_after_await(bytes: u64) {
    yield_now().await;
    allocate_once(bytes as usize);
}

#[test]
fn a_spawned_task_is_outside_the_scope_unless_it_is_wrapped_in_the_context() {
    let run = workload(|| {
        let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let spawn_both = || {
            let wrapped = Context::current().wrap(allocate_after_await(LARGE));
            for task in [runtime.spawn(wrapped), runtime.spawn(allocate_after_await(10))] {
                runtime.block_on(task).unwrap();
            }
        };
        label("q1", || scope(spawn_both));
    })
    .run();
    let uncovered = run.rows().status("uncovered").through("allocate_once");
    assert_eq!((uncovered.totals(), uncovered.only().label.as_str()), ((1, 10), ""));
    assert_eq!(run.rows().status("covered").label("q1").totals().1 / LARGE, 1);
}

#[test]
fn a_nested_future_counts_once_however_often_it_is_polled() {
    let run = workload(|| {
        let outer = async { allocate_after_await(10).in_retry_scope().await }.in_retry_scope();
        Builder::new_current_thread().build().unwrap().block_on(outer);
    })
    .run();
    assert_eq!(run.rows().status("nested").only().count, 1);
}
