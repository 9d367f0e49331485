//! This program has its own `malloc`, which sees the allocations of Rust and of the library alike.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod support;

use std::cell::Cell;
use std::ffi::c_void;
use std::time::Duration;

use planish::agents::{self, Runtime};
use planish::{ContextOptions, Result, Tensor};
use support::engine;

thread_local!(static COUNT: Cell<usize> = const { Cell::new(0) });

unsafe extern "C" {
    safe fn __libc_malloc(bytes: usize) -> *mut c_void;
}

#[unsafe(no_mangle)]
extern "C" fn malloc(bytes: usize) -> *mut c_void {
    COUNT.set(COUNT.get() + 1);
    __libc_malloc(bytes)
}

/// Of the last of several calls.
fn allocations(mut work: impl FnMut() -> Result<()>) -> Result<usize> {
    (0..3).try_for_each(|_| work())?;
    COUNT.set(0);
    work().map(|()| COUNT.get())
}

#[test]
fn the_librarys_allocations_are_counted() -> Result<()> {
    // Rust's own part in this is a few strings.
    assert!(allocations(|| planish::Engine::load(&support::model("policy")).map(drop))? > 100);
    Ok(())
}

#[test]
fn a_run_allocates_nothing() -> Result<()> {
    let mut context =
        engine("policy").context_with(&ContextOptions::new().threads(1).state("h_in", "h_out"))?;
    let mut actions = [0.0_f32; 2];
    let run = || {
        let row = Tensor::new(&[1, 2], &[1.0_f32, 2.0])?;
        let binding = context.bind()?.input("features", row.clone())?.input("epsilon", row)?;
        binding.output("actions", &mut actions)?.run()?.get::<f32>("actions").map(drop)
    };
    assert_eq!(allocations(run)?, 0);
    Ok(())
}

#[test]
fn a_frame_allocates_nothing() -> Result<()> {
    let row = [("features", &[1.0_f32, 2.0])];
    let inferer = agents::builder(&engine("policy")).threads(1).capacity(20).build_dynamic()?;
    let mut inferer = inferer.with_default_epsilon("epsilon")?.with_recurrent_tracker()?;
    (0..20).try_for_each(|agent| inferer.begin_agent(agent))?;
    let frame = || {
        (0..20).try_for_each(|agent| inferer.push(agent, row))?;
        inferer.execute()?.rows::<f32, _>("actions").map(|rows| assert_eq!(rows.count(), 20))
    };
    assert_eq!(allocations(frame)?, 0);

    let mut runtime = Runtime::new()?;
    let brain = runtime.add_inferer(inferer)?;
    let frame = || {
        (0..20).try_for_each(|agent| runtime.push(brain, agent, row))?;
        runtime.run_for(Duration::from_secs(60)).map(|outcomes| assert_eq!(outcomes.count(), 1))
    };
    assert_eq!(allocations(frame)?, 0);
    Ok(())
}
