//! Where a model comes from, and what it says of itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::ptr::null;

use crate::error::check;
use crate::text::{Strings, array, c_path, owned_text};
use crate::{DType, Error, Result, sys};

/// A model or an engine: a path, or the bytes of a file. Paths, strings and byte slices convert into one.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    path: Option<&'a Path>,
    bytes: &'a [u8],
    data_folder: Option<&'a Path>,
}

impl<'a> Source<'a> {
    /// Says where the external data is, if not beside the model's file.
    pub fn with_data_folder(self, folder: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self { data_folder: Some(folder.as_ref()), ..self }
    }

    pub(crate) fn raw(&self, strings: &mut Strings) -> Result<sys::PlanishSource> {
        let mut add = |path: Option<&Path>| path.map_or(Ok(null()), |path| Ok(strings.keep(c_path(path)?)));
        Ok(sys::PlanishSource {
            struct_size: size_of::<sys::PlanishSource>(),
            path: add(self.path)?,
            bytes: self.bytes.as_ptr().cast(),
            byte_count: self.bytes.len(),
            data_folder: add(self.data_folder)?,
        })
    }
}

macro_rules! sources_from_paths {
    ($($type:ty),*) => {$(
        impl<'a> From<&'a $type> for Source<'a> {
            fn from(path: &'a $type) -> Self {
                Self { path: Some(path.as_ref()), bytes: &[], data_folder: None }
            }
        }
    )*};
}

sources_from_paths!(str, String, Path, PathBuf);

impl<'a> From<&'a [u8]> for Source<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { path: None, bytes, data_folder: None }
    }
}

impl<'a> From<&'a Vec<u8>> for Source<'a> {
    fn from(bytes: &'a Vec<u8>) -> Self {
        bytes.as_slice().into()
    }
}

/// What `include_bytes!` gives.
impl<'a, const N: usize> From<&'a [u8; N]> for Source<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

/// What an input or output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Kind {
    Unknown,
    Tensor,
    Sequence,
    Map,
    MapSequence,
}

/// The size of one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// Always this.
    Fixed(usize),
    /// It varies. The name may be empty.
    Symbolic(String),
}

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name in the model.
    pub name: String,
    /// Whether it is a tensor or a container.
    pub kind: Kind,
    /// The type of its elements.
    pub dtype: DType,
    /// Whether it may be absent.
    pub is_optional: bool,
    /// `None` if the rank is unknown.
    pub shape: Option<Vec<Dimension>>,
}

impl TensorInfo {
    /// # Safety
    /// It must come from the library.
    unsafe fn copy_of(raw: &sys::PlanishTensorInfo) -> Self {
        let kind = match raw.kind {
            sys::PLANISH_KIND_TENSOR => Kind::Tensor,
            sys::PLANISH_KIND_SEQUENCE => Kind::Sequence,
            sys::PLANISH_KIND_MAP => Kind::Map,
            sys::PLANISH_KIND_MAP_SEQUENCE => Kind::MapSequence,
            _ => Kind::Unknown,
        };
        // SAFETY: it has a name, and a size and a symbol for each axis.
        unsafe {
            let dimension = |(&size, &symbol)| {
                usize::try_from(size)
                    .map_or_else(|_| Dimension::Symbolic(owned_text(symbol)), Dimension::Fixed)
            };
            let shape = usize::try_from(raw.rank).map(|rank| {
                array::<i64>(raw.shape, rank).iter().zip(array(raw.symbols, rank)).map(dimension).collect()
            });
            let name = owned_text(raw.name);
            Self { name, kind, dtype: DType(raw.dtype), is_optional: raw.is_optional != 0, shape: shape.ok() }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Signature {
    /// Those with a default come last.
    pub inputs: Vec<TensorInfo>,
    pub required_inputs: usize,
    pub outputs: Vec<TensorInfo>,
}

impl Signature {
    /// # Safety
    /// It must come from the library.
    pub unsafe fn copy_of(raw: *const sys::PlanishSignature) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let raw = &*raw;
            let list = |first: *const *const _, count| {
                array(first, count).iter().map(|&info| TensorInfo::copy_of(&*info))
            };
            let overridable = list(raw.overridable_inputs, raw.overridable_input_count);
            Self {
                inputs: list(raw.inputs, raw.input_count).chain(overridable).collect(),
                required_inputs: raw.input_count,
                outputs: list(raw.outputs, raw.output_count).collect(),
            }
        }
    }
}

/// Picks an input or an output: its name, or its position.
pub trait Key: Copy + std::fmt::Debug {
    #[doc(hidden)]
    fn find(self, infos: &[TensorInfo]) -> Option<usize>;
}

impl Key for usize {
    #[inline]
    fn find(self, _infos: &[TensorInfo]) -> Option<usize> {
        Some(self)
    }
}

impl Key for &str {
    #[inline]
    fn find(self, infos: &[TensorInfo]) -> Option<usize> {
        let named = |name| infos.iter().position(|info| info.name == name);
        // Inferers drop the suffix that TensorFlow gives to every name.
        named(self).or_else(|| named(self.strip_suffix(":0")?))
    }
}

/// The result is always within `infos`.
#[inline]
pub(crate) fn position(key: impl Key, infos: &[TensorInfo], what: &str) -> Result<usize> {
    key.find(infos).filter(|&index| index < infos.len()).ok_or_else(|| {
        let names: Vec<_> = infos.iter().map(|info| &info.name).collect();
        Error::invalid_input(format!("there is no {what} {key:?}; the {what}s are {names:?}"))
    })
}

/// What [`inspect`] finds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Such as "onnx", "engine" or "nnef".
    pub format: String,
    /// The inputs that have no default.
    pub inputs: Vec<TensorInfo>,
    /// The inputs that have one.
    pub overridable_inputs: Vec<TensorInfo>,
    /// The outputs, in the model's order.
    pub outputs: Vec<TensorInfo>,
    /// The version of ONNX's file format.
    pub ir_version: i64,
    /// The version of each domain of operators. The default domain is "".
    pub opsets: BTreeMap<String, i64>,
    /// The model's own properties.
    pub metadata: BTreeMap<String, String>,
}

/// Describes a model or an engine without building it or reading its weights.
///
/// ```
/// let info = planish::inspect("../examples/digits/digits.onnx")?;
/// assert_eq!(info.inputs[0].dtype, planish::DType::FLOAT32);
/// # Ok::<(), planish::Error>(())
/// ```
pub fn inspect<'a>(source: impl Into<Source<'a>>) -> Result<ModelInfo> {
    let mut strings = Strings::default();
    let source = source.into().raw(&mut strings)?;
    let mut raw = null();
    // SAFETY: the source outlives the call, and the result is copied before it is freed.
    unsafe {
        check(sys::planish_inspect(&source, &mut raw))?;
        let found = &*raw;
        let Signature { mut inputs, required_inputs, outputs } = Signature::copy_of(found.signature);
        let (opsets, metadata) =
            (array(found.opsets, found.opset_count), array(found.metadata, found.metadata_count));
        let info = ModelInfo {
            format: owned_text(found.format),
            overridable_inputs: inputs.split_off(required_inputs),
            inputs,
            outputs,
            ir_version: found.ir_version,
            opsets: opsets.iter().map(|each| (owned_text(each.name), each.value)).collect(),
            metadata: metadata.iter().map(|each| (owned_text(each.name), owned_text(each.value))).collect(),
        };
        sys::planish_model_info_free(raw);
        Ok(info)
    }
}
