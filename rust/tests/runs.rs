//! Contexts and futures.

mod support;

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use planish::*;
use support::{code_of, engine};

const X: [f32; 4] = [1.0, -2.0, 3.0, 0.0];

fn x() -> Tensor<'static> {
    Tensor::new(&[2, 2], &X).unwrap()
}

fn forever() -> [(&'static str, Tensor<'static>); 2] {
    [("turns", Tensor::new(&[], &[i64::MAX]).unwrap()), ("x", Tensor::new(&[], &[1.0_f32]).unwrap())]
}

struct Unpark {
    thread: Thread,
    panics: bool,
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.thread.unpark();
        assert!(!self.panics);
    }
}

fn block_on<F: Future>(future: F, panics: bool) -> F::Output {
    let waker = Waker::from(Arc::new(Unpark { thread: thread::current(), panics }));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn runs_on_typed_slices() -> Result<()> {
    let mut context = engine("affine").context()?;
    context.prepare(&[("x", &[2, 2])])?;
    let outputs = context.bind()?.input("x", x())?.run()?;
    assert_eq!(outputs.get::<f32>("y")?, [2.0, -4.0, 6.0, 0.0]);
    assert_eq!(outputs.get::<bool>(1)?, [true, false, true, false]);
    assert_eq!(outputs.tensor("y")?.shape(), [2, 2]);
    assert_eq!(code_of(outputs.get::<i32>("y")), Some(ErrorCode::InvalidInput));
    assert!(outputs.get::<f32>("z").unwrap_err().to_string().contains(r#"["y", "positive"]"#));

    let empty = context.bind()?.input("x", Tensor::new::<f32>(&[0, 2], &[])?)?.run()?;
    assert_eq!(empty.get::<f32>("y")?, []);
    Ok(())
}

#[test]
fn a_binding_leaves_nothing_to_the_next() -> Result<()> {
    let mut context = engine("affine").context()?;
    let mut y = [9.0_f32; 5];
    context
        .bind()?
        .input("x", x())?
        .input("gain", Tensor::new(&[], &[-1.0_f32])?)?
        .output("y", &mut y)?
        .run()?;
    assert_eq!(y, [-1.0, 2.0, -3.0, 0.0, 9.0]);

    assert_eq!(code_of(context.bind()?.run()), Some(ErrorCode::InvalidInput));
    assert_eq!(context.bind()?.input("x", x())?.run()?.get::<f32>("y")?[0], 2.0);
    assert_eq!(y[0], -1.0);
    Ok(())
}

#[test]
fn refuses_memory_that_does_not_fit() -> Result<()> {
    let mut context = engine("affine").context()?;
    let refusals = [
        code_of(Tensor::new(&[3, 2], &X)),
        code_of(Tensor::new::<f32>(&[1 << 32, 1 << 32], &[])),
        code_of(Tensor::from_bytes(DType::FLOAT32, &[4], &[0; 4])),
        code_of(context.bind()?.input(2, x())),
        code_of(context.bind()?.input("x", Tensor::new(&[1, 2], &[1, 2])?).and_then(Binding::run)),
        code_of(context.bind()?.output("y", &mut [0_u8; 16])),
        code_of(context.bind()?.input("x", x())?.output("y", &mut [0.0_f32; 3])?.run()),
    ];
    assert_eq!(refusals, [Some(ErrorCode::InvalidInput); 7]);
    Ok(())
}

#[test]
fn passes_sequences_maps_optionals_and_strings() -> Result<()> {
    let engine = engine("containers");
    let inputs = [
        ("parts", Value::Sequence(vec![X[..1].as_ref().into(), X[2..].as_ref().into()])),
        ("scores", Value::Map { keys: Tensor::strings(&[2], &["c", "a"])?, values: X[..2].as_ref().into() }),
        ("extra", Value::Absent),
        ("words", Tensor::strings(&[2], &["caf\u{e9}", ""])?.into()),
    ];
    let mut context = engine.context()?;
    let outputs =
        inputs.iter().try_fold(context.bind()?, |binding, (name, value)| binding.input(*name, value.clone()));
    let outputs = outputs?.run()?;
    assert_eq!(outputs.get::<f32>("joined")?, [1.0, 3.0, 0.0]);
    assert_eq!(outputs.get::<f32>("vector")?, [-2.0, 0.0, 1.0]);
    assert_eq!(outputs.get::<bool>("has_extra")?, [false]);
    assert_eq!(outputs.tensor("same_words")?.to_strs()?, ["caf\u{e9}", ""]);
    let parts = outputs.value("same_parts")?;
    let Value::Sequence(items) = parts.view() else { panic!("{parts:?}") };
    assert_eq!(items[1].clone().into_tensor()?.as_slice::<f32>()?, [3.0, 0.0]);

    let later = engine.run_async(inputs).wait()?;
    assert_eq!(later.get::<f32>("vector")?, [-2.0, 0.0, 1.0]);
    assert!(matches!(later.value("same_parts")?, Value::Sequence(items) if items.len() == 2));
    Ok(())
}

#[test]
fn keeps_state() -> Result<()> {
    let mut context =
        engine("policy").context_with(&ContextOptions::new().threads(1).state("h_in", "h_out"))?;
    let step = |context: &mut Context| -> Result<f32> {
        Ok(context.bind()?.input("features", x())?.input("epsilon", x())?.run()?.get("actions")?[0])
    };
    assert_eq!([step(&mut context)?, step(&mut context)?], [2.0, 3.0]);
    let state = context.state()?;
    assert_eq!((state[0].0, state[0].1.as_slice::<f32>()?[0]), ("h_in", 2.0));
    context.set_state(&[("h_in", Tensor::new(&[2, 2], &[10.0_f32; 4])?)])?;
    assert_eq!(step(&mut context)?, 12.0);
    context.reset_state()?;
    assert_eq!(step(&mut context)?, 2.0);
    Ok(())
}

#[test]
fn a_run_can_be_timed_out_or_cancelled() -> Result<()> {
    let mut context = engine("endless").context()?;
    let canceller = context.canceller();
    let mut run = move |options| {
        let [turns, x] = forever();
        context.bind()?.input(turns.0, turns.1)?.input(x.0, x.1)?.run_with(options).map(drop)
    };
    for timeout in [Duration::ZERO, Duration::from_millis(5)] {
        assert_eq!(code_of(run(RunOptions::new().timeout(timeout))), Some(ErrorCode::Timeout));
    }
    let running = thread::spawn(move || run(RunOptions::new()));
    while !running.is_finished() {
        canceller.cancel();
        thread::yield_now();
    }
    assert_eq!(code_of(running.join().unwrap()), Some(ErrorCode::Cancelled));
    canceller.cancel();
    Ok(())
}

#[test]
fn futures_copy_their_inputs_and_each_get_their_own_answer() -> Result<()> {
    let engine = engine("affine");
    let start = |i: u8| engine.run_async([("x", Tensor::new(&[1, 2], &[f32::from(i); 2]).unwrap())]);
    let runs: Vec<_> = (0..100).map(start).collect();
    assert_eq!(code_of(engine.run_async([("z", x())]).wait()), Some(ErrorCode::InvalidInput));
    assert_eq!(code_of(block_on(engine.run_async([("x", &X)]), false)), Some(ErrorCode::InvalidInput));
    drop(engine);
    for (i, run) in runs.into_iter().enumerate() {
        assert_eq!(block_on(run, false)?.get::<f32>("y")?, [2.0 * i as f32; 2]);
    }
    Ok(())
}

#[test]
fn dropping_a_future_cancels_it_and_a_wakers_panic_goes_no_further() {
    let engine = engine("endless");
    // Left running, these would hold every worker for good.
    (0..64).for_each(|_| drop(engine.run_async(forever())));
    let timed = engine.run_async_with(forever(), RunOptions::new().timeout(Duration::from_millis(50)));
    assert_eq!(code_of(block_on(timed, true)), Some(ErrorCode::Timeout));
    let cancelled = engine.run_async(forever());
    assert!(!cancelled.is_finished());
    cancelled.cancel();
    assert_eq!(code_of(cancelled.wait()), Some(ErrorCode::Cancelled));
    let short = engine.run_async([("turns", Tensor::new(&[], &[3_i64]).unwrap()), forever()[1].clone()]);
    assert_eq!(short.wait().unwrap().get::<f32>(0).unwrap(), [-1.0]);
}
