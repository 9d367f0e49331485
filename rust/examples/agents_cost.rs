//! The first two figures of `bench/agents_cost.cpp`, from Rust. For each batch size it prints a line of seconds:
//!
//!     agents_cost MODEL SIZE...   ->   bare, batched

use std::time::Instant;

use planish::{ContextOptions, Dimension, Engine, Result, Tensor, TensorInfo, agents};

const ROUNDS: usize = 15;
const TURN_SECONDS: f64 = 0.002;

fn seconds_each(repeats: usize, work: &mut impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..repeats).try_for_each(|_| work())?;
    Ok(start.elapsed().as_secs_f64() / repeats as f64)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The shape and the values of one input for so many agents.
fn observations(input: &TensorInfo, agents: usize) -> (Vec<usize>, Vec<f32>) {
    let sizes =
        input.shape.iter().flatten().map(|size| if let Dimension::Fixed(size) = size { *size } else { 1 });
    let shape: Vec<_> = std::iter::once(agents).chain(sizes).collect();
    let values = (0..shape.iter().product::<usize>()).map(|i| (i % 19) as f32 / 100.0).collect();
    (shape, values)
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let engine = Engine::load(&arguments.next().ok_or("usage: agents_cost MODEL SIZE...")?)?;
    let mut context = engine.context_with(&ContextOptions::new().threads(1))?;
    let mut inferer = agents::builder(&engine).threads(1).build_dynamic()?;
    let inputs = inferer.input_shapes().to_vec();
    for size in arguments {
        let size = size.parse()?;
        let frame: Vec<_> = inputs.iter().map(|input| observations(input, size)).collect();
        let mut run_bare = || {
            let mut binding = context.bind()?;
            for (index, (shape, values)) in frame.iter().enumerate() {
                binding = binding.input(index, Tensor::new(shape, values)?)?;
            }
            binding.run().map(drop)
        };
        let row_of = |agent| -> Vec<(&str, &[f32])> {
            let slices = frame.iter().filter_map(|(_, values)| values.chunks(values.len() / size).nth(agent));
            inputs.iter().map(|input| input.name.as_str()).zip(slices).collect()
        };
        let rows: Vec<_> = (0..size).map(row_of).collect();
        let mut run_batched = || {
            for (agent, row) in (0..).zip(&rows) {
                inferer.push(agent, row.iter().copied())?;
            }
            inferer.execute().map(drop)
        };
        run_bare()?;
        run_batched()?;
        let repeats = 1 + (TURN_SECONDS / seconds_each(1, &mut run_bare)?) as usize;
        let (mut bare, mut batched) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            bare.push(seconds_each(repeats, &mut run_bare)?);
            batched.push(seconds_each(repeats, &mut run_batched)?);
        }
        println!("{:e} {:e}", median(bare), median(batched));
    }
    Ok(())
}
