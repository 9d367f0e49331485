//! Inferers and the runtime.

mod support;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use planish::agents::{self, Inferer, Noise, Results, Runtime, State};
use planish::{ErrorCode, Result};
use support::{code_of, engine};

const ROW: [(&str, &[f32; 2]); 1] = [("features", &[1.0, 2.0])];

/// Its actions are the sum of an agent's features so far, and the noise.
fn policy(noise: Noise) -> Result<Inferer> {
    agents::builder(&engine("policy"))
        .build_dynamic()?
        .with_epsilon(noise, "epsilon")?
        .with_recurrent_tracker()
}

fn first_actions(results: Results) -> Result<Vec<(u64, f32)>> {
    Ok(results.rows::<f32, _>("actions")?.map(|(agent, row)| (agent, row[0])).collect())
}

#[test]
fn every_kind_of_batching_gives_each_agent_its_row() -> Result<()> {
    let builder = agents::builder(&engine("affine")).threads(1);
    for inferer in [
        builder.build_basic(),
        builder.build_fixed(&[4, 2]),
        builder.build_memoizing(&[]),
        builder.build_dynamic(),
    ] {
        let mut inferer = inferer?;
        for agent in (0..7).rev() {
            inferer.push(agent, [("x:0", &[agent as f32, 0.0])])?;
        }
        let results = inferer.execute()?;
        assert_eq!(results.agents(), [6, 5, 4, 3, 2, 1, 0]);
        assert!(results.rows::<f32, _>("y")?.all(|(agent, row)| row == [2.0 * agent as f32, 0.0]));
        assert_eq!(inferer.execute()?.rows::<f32, _>("y")?.count(), 0);
    }
    Ok(())
}

#[test]
fn hides_noise_and_keeps_state_for_each_agent() -> Result<()> {
    let mut inferer =
        policy(Noise::generator(|agent, step, row| row.fill((100 * agent + 10 * step) as f32)))?;
    assert_eq!((inferer.input_shapes().len(), inferer.output_shapes().len()), (1, 1));
    assert_eq!(code_of(inferer.push(1, ROW)), Some(ErrorCode::InvalidInput));
    inferer.begin_agent(1)?;
    inferer.push(1, ROW)?;
    assert_eq!(first_actions(inferer.execute()?)?, [(1, 101.0)]);
    inferer.swap_model(&engine("policy"))?;
    inferer.begin_agent(2)?;
    inferer.push(2, ROW)?;
    inferer.push(1, ROW)?;
    assert_eq!(first_actions(inferer.execute()?)?, [(2, 201.0), (1, 112.0)]);
    Ok(())
}

#[test]
fn takes_and_gives_maps_as_cervo_does() -> Result<()> {
    let state = State { data: HashMap::from([("features", vec![1.0, 2.0])]) };
    let first_action = |noise| -> Result<f32> {
        let mut inferer = policy(noise)?;
        inferer.begin_agent(0)?;
        let missing = inferer.infer_single(State::empty()).unwrap_err();
        assert!(missing.to_string().contains("features"));
        Ok(inferer.infer_single(state.clone())?.data["actions"][0])
    };
    assert_eq!(first_action(Noise::constant(0.5))?, 1.5);
    assert_eq!(first_action(Noise::seeded(7))?, first_action(Noise::seeded(7))?);
    assert_ne!(first_action(Noise::seeded(7))?, first_action(Noise::seeded(8))?);
    Ok(())
}

#[test]
fn a_runtime_runs_its_brains_and_leaves_what_does_not_fit() -> Result<()> {
    let mut runtime = Runtime::with_threads(2)?;
    let brains = [
        runtime.add_inferer(policy(Noise::constant(0.0))?)?,
        runtime.add_inferer(policy(Noise::constant(5.0))?)?,
    ];
    for (brain, agent) in brains.into_iter().flat_map(|brain| (0..100).map(move |agent| (brain, agent))) {
        runtime.begin_agent(brain, agent)?;
        runtime.push(brain, agent, ROW)?;
    }
    let ran: usize = runtime.run_for(Duration::ZERO)?.map(|outcome| outcome.results.agents().len()).sum();
    assert!(ran > 0 && ran < 100);
    assert_eq!(runtime.queued(brains[0])? + runtime.queued(brains[1])?, 200 - ran);
    let mut last = HashMap::new();
    for outcome in runtime.run()? {
        assert_eq!(outcome.error, None);
        last.insert(outcome.brain, first_actions(outcome.results)?.pop());
    }
    assert_eq!(brains.map(|brain| last[&brain]), [Some((99, 1.0)), Some((99, 6.0))]);

    let mut removed = runtime.remove_inferer(brains[0])?;
    assert_eq!(code_of(runtime.push(brains[0], 0, ROW)), Some(ErrorCode::InvalidInput));
    drop(runtime);
    removed.push(0, ROW)?;
    assert_eq!(first_actions(removed.execute()?)?, [(0, 2.0)]);
    Ok(())
}

#[test]
fn a_generators_panic_reaches_the_caller() -> Result<()> {
    let mut runtime = Runtime::with_threads(2)?;
    let brain = runtime.add_inferer(policy(Noise::generator(|agent, _, _| assert_ne!(agent, 13)))?)?;
    let mut frame = |agent| {
        runtime.begin_agent(brain, agent)?;
        runtime.push(brain, agent, ROW)?;
        runtime.run().map(Iterator::count)
    };
    assert!(catch_unwind(AssertUnwindSafe(|| frame(13))).is_err());
    assert_eq!(frame(14)?, 1);
    Ok(())
}
