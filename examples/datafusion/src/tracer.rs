//! Carries the label and the scope into the tasks that DataFusion spawns.

use std::any::Any;

use datafusion::common::runtime::JoinSetTracer;
use futures::future::BoxFuture;
use retry_coverage::Context;

type Output = Box<dyn Any + Send>;
type Block = Box<dyn FnOnce() -> Output + Send>;

/// Runs each task in the context of the code that spawned it.
pub struct ContextTracer;

impl JoinSetTracer for ContextTracer {
    fn trace_future(&self, future: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        Box::pin(Context::current().wrap(future))
    }

    fn trace_block(&self, block: Block) -> Block {
        let context = Context::current();
        Box::new(move || context.run(block))
    }
}
