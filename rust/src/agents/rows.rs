//! Rows on their way in and out.

use std::collections::HashMap;

use super::AgentId;
use crate::model::position;
use crate::text::array;
use crate::{Element, Error, Key, Result, Tensor, TensorInfo, sys};

/// One agent's inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State<'a> {
    /// The row of each input, by its name.
    pub data: HashMap<&'a str, Vec<f32>>,
}

impl State<'_> {
    /// It has no inputs yet.
    pub fn empty() -> Self {
        Self::default()
    }
}

impl<'a, 'name> IntoIterator for &'a State<'name> {
    type Item = (&'name str, &'a [f32]);
    type IntoIter = Box<dyn Iterator<Item = Self::Item> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.data.iter().map(|(&name, row)| (name, row.as_slice())))
    }
}

/// One agent's outputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response<'a> {
    /// The row of each output, by its name.
    pub data: HashMap<&'a str, Vec<f32>>,
}

/// The rows that ran, in the order in which they were pushed.
#[derive(Clone, Copy, Debug)]
pub struct Results<'a> {
    agents: &'a [AgentId],
    tensors: &'a [sys::PlanishTensor],
    infos: &'a [TensorInfo],
}

// SAFETY: it is a shared borrow of plain data.
unsafe impl Send for Results<'_> {}
// SAFETY: likewise.
unsafe impl Sync for Results<'_> {}

impl<'a> Results<'a> {
    /// # Safety
    /// They must be of an inferer that has these outputs, and last for `'a`.
    #[inline]
    pub(super) unsafe fn from_raw(raw: &sys::PlanishResults, infos: &'a [TensorInfo]) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            Self {
                agents: array(raw.agents, raw.agent_count),
                tensors: array(raw.outputs, raw.output_count),
                infos,
            }
        }
    }

    /// Whose each row is.
    #[inline]
    pub fn agents(&self) -> &'a [AgentId] {
        self.agents
    }

    /// An output, with a row for each of those agents.
    #[inline]
    pub fn tensor(&self, output: impl Key) -> Result<Tensor<'a>> {
        let raw = &self.tensors[position(output, self.infos, "output")?];
        // SAFETY: the promise of `from_raw`.
        Ok(unsafe { Tensor::from_raw(raw) })
    }

    /// Each agent, with its row of an output. Fails if the elements are of another type.
    #[inline]
    pub fn rows<T: Element + 'a, K: Key>(
        &self,
        output: K,
    ) -> Result<impl Iterator<Item = (AgentId, &'a [T])> + use<'a, T, K>> {
        let elements = self.tensor(output)?.as_slice::<T>()?;
        let length = elements.len() / self.agents.len().max(1);
        Ok(self
            .agents
            .iter()
            .enumerate()
            .map(move |(row, &agent)| (agent, &elements[row * length..][..length])))
    }

    /// Copies them into maps. Fails unless every output is of float32.
    pub fn to_responses(&self) -> Result<HashMap<AgentId, Response<'a>>> {
        let mut responses = HashMap::<_, Response>::with_capacity(self.agents.len());
        for (index, info) in self.infos.iter().enumerate() {
            for (agent, row) in self.rows(index)? {
                responses.entry(agent).or_default().data.insert(&info.name, row.to_vec());
            }
        }
        Ok(responses)
    }
}

/// Puts a row's fields in the order of the inputs. They are valid for `'a`.
#[inline]
pub(super) fn arrange<'a>(
    row: impl IntoIterator<Item = (impl Key, impl Into<Tensor<'a>>)>,
    inputs: &[TensorInfo],
    fields: &mut [sys::PlanishTensor],
) -> Result<()> {
    fields.iter_mut().for_each(|field| field.dtype = 0);
    for (input, tensor) in row {
        // The library refuses strings, whose list does not outlive the tensor.
        tensor.into().write_flat(&mut fields[position(input, inputs, "input")?]);
    }
    match fields.iter().position(|field| field.dtype == 0) {
        Some(missing) => {
            Err(Error::invalid_input(format!("the row lacks the input {:?}", inputs[missing].name)))
        }
        None => Ok(()),
    }
}
