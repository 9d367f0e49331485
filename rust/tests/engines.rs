//! Building, loading, errors and callbacks.

mod support;

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc;

use planish::*;
use support::{code_of, engine, model};

#[test]
fn inspects_a_model() -> Result<()> {
    let info = inspect(&model("affine"))?;
    assert_eq!((info.format.as_str(), info.inputs.len()), ("onnx", 1));
    assert_eq!(info.inputs[0].shape, Some(vec![Dimension::Symbolic("n".into()), Dimension::Fixed(2)]));
    assert_eq!(info.overridable_inputs[0].name, "gain");
    assert_eq!(info.outputs[1].dtype, DType::BOOL);
    assert_eq!(inspect(&model("containers"))?.inputs[1].kind, Kind::Map);
    assert_eq!(version(), env!("CARGO_PKG_VERSION"));
    Ok(())
}

#[test]
fn builds_saves_and_loads() -> Result<()> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mod\u{e8}le.planish");
    let built = Engine::build(&std::fs::read(model("affine")).unwrap(), &BuildOptions::new().dim("n", 3))?;
    built.save(&path)?;
    assert_eq!(code_of(built.save_new(&path)), Some(ErrorCode::FileExists));
    let loaded = Engine::load_with(&path, &LoadOptions::new().rebuild(false))?;
    assert_eq!(loaded.inputs()[0].shape, Some(vec![Dimension::Fixed(3), Dimension::Fixed(2)]));
    assert_eq!((loaded.was_rebuilt(), loaded.backend()?.as_str()), (false, "cpu"));
    assert_eq!(std::fs::read(&path).unwrap(), built.serialize()?);
    Ok(())
}

#[test]
fn an_error_carries_every_diagnostic() {
    let error = Engine::check(&model("unsupported"), &BuildOptions::new()).unwrap_err();
    let nodes: Vec<_> = error.diagnostics().iter().map(|each| (each.node_index, each.op.as_str())).collect();
    assert_eq!(nodes, [(Some(0), "Unheard"), (Some(1), "Unknown")]);
    assert_eq!(error.code(), ErrorCode::UnsupportedOperator);
    let boxed: Box<dyn std::error::Error + Send + Sync> = error.into();
    assert!(boxed.to_string().contains("second"));

    assert_eq!(code_of(Engine::load("no such file")), Some(ErrorCode::FileNotFound));
    assert_eq!(code_of(Engine::load("a\0b")), Some(ErrorCode::InvalidOption));
    assert_eq!(code_of(Engine::load(b"")), Some(ErrorCode::EmptyFile));
    let too_deep = BuildOptions::new().shape("x", &[1; 17]);
    assert_eq!(code_of(Engine::build(&model("affine"), &too_deep)), Some(ErrorCode::LimitExceeded));
}

#[test]
fn a_listener_can_stop_a_build_and_its_panic_reaches_the_caller() {
    let build = |options| Engine::build(&model("affine"), &options);
    let mut last = 0.0;
    let watching = BuildOptions::new().progress(|_, fraction| {
        last = fraction;
        ControlFlow::Continue(())
    });
    build(watching).unwrap();
    let stopping = BuildOptions::new().progress(|_, _| ControlFlow::Break(()));
    assert_eq!(code_of(build(stopping)), Some(ErrorCode::Cancelled));
    let panicking = BuildOptions::new().progress(|_, _| panic!("mine"));
    let payload = catch_unwind(AssertUnwindSafe(|| build(panicking))).unwrap_err();
    assert_eq!((payload.downcast_ref(), last), (Some(&"mine"), 1.0));
}

#[test]
fn a_panic_in_the_log_sink_goes_no_further() -> Result<()> {
    let (sender, messages) = mpsc::channel();
    set_log_sink(Severity::Warning, move |severity, message| {
        sender.send((severity, message.to_owned())).unwrap();
        panic!("mine");
    })?;
    Engine::load("../tests/api/stored/retired-options.planish")?;
    assert!(
        messages.try_iter().any(|(severity, message)| severity == Severity::Warning && !message.is_empty())
    );
    clear_log_sink()
}

#[test]
fn handles_move_between_threads_and_outlive_their_engine() -> Result<()> {
    fn is_shared<T: Send + Sync>() {}
    is_shared::<(Engine, Context, Canceller, Run, OwnedOutputs, Value, Error)>();
    is_shared::<(agents::Inferer, agents::Runtime, agents::Outcome)>();

    let mut context = engine("affine").context()?;
    let run =
        move || Ok(context.bind()?.input(0, Tensor::new(&[1, 2], &[1.0_f32, 2.0])?)?.run()?.get(0)?.to_vec());
    let y: Result<Vec<f32>> = std::thread::spawn(run).join().unwrap();
    assert_eq!(y?, [2.0, 4.0]);
    Ok(())
}
