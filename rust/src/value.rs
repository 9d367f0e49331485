use std::marker::PhantomData;

use crate::text::array;
use crate::{Error, Result, Tensor, sys};

/// An input or output of any kind. It borrows the elements of its tensors.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// An optional that is left out.
    Absent,
    /// The usual kind.
    Tensor(Tensor<'a>),
    /// Of tensors or of maps.
    Sequence(Vec<Value<'a>>),
    /// Two vectors of one length.
    Map {
        /// Integers or strings.
        keys: Tensor<'a>,
        /// One for each key.
        values: Tensor<'a>,
    },
}

impl<'a> Value<'a> {
    /// Fails for any other kind.
    pub fn into_tensor(self) -> Result<Tensor<'a>> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Absent => Err(Error::invalid_input("the value is absent")),
            _ => Err(Error::invalid_input("the value is a sequence or a map, not a tensor")),
        }
    }

    /// It is valid while `self` and `items` are.
    pub(crate) fn raw(&self, items: &mut RawItems) -> sys::PlanishValue {
        let absent = sys::PlanishValue::default();
        match self {
            Self::Absent => absent,
            Self::Tensor(tensor) => {
                sys::PlanishValue { kind: sys::PLANISH_KIND_TENSOR, tensor: tensor.raw(), ..absent }
            }
            Self::Map { keys, values } => sys::PlanishValue {
                kind: sys::PLANISH_KIND_MAP,
                keys: keys.raw(),
                tensor: values.raw(),
                ..absent
            },
            Self::Sequence(values) => {
                let raw: Vec<_> = values.iter().map(|value| value.raw(items)).collect();
                let pointers: Vec<_> = raw.iter().map(std::ptr::from_ref).collect();
                let first = pointers.as_ptr();
                items.push((raw, pointers));
                sys::PlanishValue {
                    kind: sys::PLANISH_KIND_SEQUENCE,
                    items: first,
                    item_count: values.len(),
                    ..absent
                }
            }
        }
    }

    /// # Safety
    /// It must come from the library, and last for `'a`.
    pub(crate) unsafe fn from_raw(raw: &sys::PlanishValue) -> Self {
        // SAFETY: the caller's promise holds for its parts.
        unsafe {
            match raw.kind {
                sys::PLANISH_KIND_TENSOR => Self::Tensor(Tensor::from_raw(&raw.tensor)),
                sys::PLANISH_KIND_MAP => {
                    Self::Map { keys: Tensor::from_raw(&raw.keys), values: Tensor::from_raw(&raw.tensor) }
                }
                sys::PLANISH_KIND_SEQUENCE => Self::Sequence(
                    array(raw.items, raw.item_count).iter().map(|&item| Self::from_raw(&*item)).collect(),
                ),
                _ => Self::Absent,
            }
        }
    }
}

impl<'a, T: Into<Tensor<'a>>> From<T> for Value<'a> {
    #[inline]
    fn from(tensor: T) -> Self {
        Self::Tensor(tensor.into())
    }
}

/// The items of sequences in C's form, and the lists of their addresses.
pub(crate) type RawItems = Vec<(Vec<sys::PlanishValue>, Vec<*const sys::PlanishValue>)>;

/// An output that has been taken from the library. `'a` is that of the buffers in which it may lie.
#[derive(Debug)]
pub struct OwnedValue<'a> {
    raw: *const sys::PlanishValue,
    buffers: PhantomData<&'a [u8]>,
}

// SAFETY: it never changes, and any thread may free it.
unsafe impl Send for OwnedValue<'_> {}
// SAFETY: likewise.
unsafe impl Sync for OwnedValue<'_> {}

impl OwnedValue<'_> {
    /// # Safety
    /// It must be a value that the caller is to free.
    pub(crate) unsafe fn from_raw(raw: *const sys::PlanishValue) -> Self {
        Self { raw, buffers: PhantomData }
    }

    /// What it holds.
    pub fn view(&self) -> Value<'_> {
        // SAFETY: it lasts until it is dropped.
        unsafe { Value::from_raw(&*self.raw) }
    }

    /// One item of a sequence.
    pub(crate) fn item(&self, index: usize) -> Option<Value<'_>> {
        // SAFETY: as in `view`.
        unsafe {
            array((*self.raw).items, (*self.raw).item_count).get(index).map(|&item| Value::from_raw(&*item))
        }
    }
}

impl Drop for OwnedValue<'_> {
    fn drop(&mut self) {
        // SAFETY: it is ours to free.
        unsafe { sys::planish_value_free(self.raw) }
    }
}
