use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::text::array;
use crate::{Error, ErrorCode, Result, sys};

const MAX_RANK: usize = sys::PLANISH_MAX_RANK;

/// An element type, by its number in ONNX.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType(pub i32);

macro_rules! element_types {
    ($($name:ident = $number:literal, $bytes:literal;)*) => {
        #[allow(missing_docs)]
        impl DType {
            $(pub const $name: Self = Self($number);)*

            /// Of an element in memory, where a type narrower than a byte takes a whole one. 0 for strings.
            pub fn size(self) -> usize {
                match self.0 {
                    $($number => $bytes,)*
                    _ => 0,
                }
            }
        }

        impl fmt::Debug for DType {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($number => formatter.write_str(&stringify!($name).to_lowercase()),)*
                    other => write!(formatter, "DType({other})"),
                }
            }
        }
    };
}

element_types! {
    FLOAT32 = 1, 4; UINT8 = 2, 1; INT8 = 3, 1; UINT16 = 4, 2; INT16 = 5, 2; INT32 = 6, 4; INT64 = 7, 8;
    STRING = 8, 0; BOOL = 9, 1; FLOAT16 = 10, 2; FLOAT64 = 11, 8; UINT32 = 12, 4; UINT64 = 13, 8;
    COMPLEX64 = 14, 8; COMPLEX128 = 15, 16; BFLOAT16 = 16, 2; FLOAT8_E4M3FN = 17, 1; FLOAT8_E4M3FNUZ = 18, 1;
    FLOAT8_E5M2 = 19, 1; FLOAT8_E5M2FNUZ = 20, 1; UINT4 = 21, 1; INT4 = 22, 1; FLOAT4_E2M1 = 23, 1;
    FLOAT8_E8M0 = 24, 1; UINT2 = 25, 1; INT2 = 26, 1; FLOAT6_E2M3 = 27, 1; FLOAT6_E3M2 = 28, 1;
}

/// The bits of a float16.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct F16(pub u16);

/// The bits of a bfloat16.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Bf16(pub u16);

mod private {
    pub trait Sealed {}
}

/// A Rust type that is laid out as an element type is.
pub trait Element: Copy + Sync + private::Sealed {
    /// That element type.
    const DTYPE: DType;
}

/// An element of which any bits are valid, so that the library may write it. That is all but `bool`.
pub trait Number: Element {}

macro_rules! numbers {
    ($($type:ty: $dtype:ident),*) => {$(
        impl private::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
        impl Number for $type {}
    )*};
}

numbers!(f32: FLOAT32, f64: FLOAT64, F16: FLOAT16, Bf16: BFLOAT16, [f32; 2]: COMPLEX64, [f64; 2]: COMPLEX128);
numbers!(i8: INT8, i16: INT16, i32: INT32, i64: INT64, u8: UINT8, u16: UINT16, u32: UINT32, u64: UINT64);

impl private::Sealed for bool {}
impl Element for bool {
    const DTYPE: DType = DType::BOOL;
}

/// A dense row-major array that borrows its elements. Unless they are strings, making one allocates nothing.
///
/// A slice converts into a tensor of one axis.
#[derive(Clone)]
pub struct Tensor<'a> {
    dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    data: *const c_void,
    /// What `data` points to, for strings.
    _strings: Option<Arc<[sys::PlanishBytes]>>,
    elements: PhantomData<&'a [u8]>,
}

// SAFETY: it is a shared borrow of plain data.
unsafe impl Send for Tensor<'_> {}
// SAFETY: likewise.
unsafe impl Sync for Tensor<'_> {}

impl<'a> Tensor<'a> {
    /// Fails unless the shape has as many elements as the slice.
    #[inline]
    pub fn new<T: Element>(shape: &[usize], elements: &'a [T]) -> Result<Self> {
        Self::over(T::DTYPE, shape, elements)
    }

    /// A tensor of strings, which need not be UTF-8.
    pub fn strings<S: AsRef<[u8]>>(shape: &[usize], strings: &'a [S]) -> Result<Self> {
        let bytes = strings.iter().map(AsRef::as_ref);
        let listed: Arc<[_]> =
            bytes.map(|each| sys::PlanishBytes { data: each.as_ptr().cast(), size: each.len() }).collect();
        let tensor = Self::over(DType::STRING, shape, &listed)?;
        Ok(Self { _strings: Some(listed), ..tensor })
    }

    /// For the types of 8 bits and fewer that Rust lacks. Each element takes a byte.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &'a [u8]) -> Result<Self> {
        if dtype.size() != 1 || dtype == DType::BOOL {
            return Err(Error::invalid_input(format!(
                "a tensor of {dtype:?} is made from a slice of its own type"
            )));
        }
        Self::over(dtype, shape, bytes)
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    /// Fails if the elements are of another type.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        self.expect(T::DTYPE)?;
        if T::DTYPE == DType::BOOL && self.as_bytes().iter().any(|&byte| byte > 1) {
            return Err(Error::invalid_input("a bool is neither 0 nor 1; `as_bytes` reads it"));
        }
        // SAFETY: the type has been checked, and elements are aligned for their type.
        Ok(unsafe { array(self.data.cast(), self.count()) })
    }

    /// The memory of the elements. It is empty for strings.
    pub fn as_bytes(&self) -> &'a [u8] {
        // SAFETY: no element type has padding.
        unsafe { array(self.data.cast(), self.count() * self.dtype.size()) }
    }

    /// Fails if the elements are not strings, or not UTF-8.
    pub fn to_strs(&self) -> Result<Vec<&'a str>> {
        let decode = |bytes| {
            str::from_utf8(bytes).map_err(|cause| Error::invalid_input(format!("a string has {cause}")))
        };
        self.to_byte_strings()?.into_iter().map(decode).collect()
    }

    /// Fails if the elements are not strings.
    pub fn to_byte_strings(&self) -> Result<Vec<&'a [u8]>> {
        self.expect(DType::STRING)?;
        // SAFETY: the list lasts as long as `self`, and the strings for `'a`.
        unsafe {
            let listed = array(self.data.cast::<sys::PlanishBytes>(), self.count());
            Ok(listed.iter().map(|each| array(each.data.cast(), each.size)).collect())
        }
    }

    /// It is valid while `self` is.
    #[inline]
    pub(crate) fn raw(&self) -> sys::PlanishTensor {
        let shape = self.shape.map(|size| size as i64);
        sys::PlanishTensor {
            dtype: self.dtype.0,
            device: sys::PLANISH_DEVICE_CPU,
            rank: self.rank,
            shape,
            data: self.data,
        }
    }

    /// The same as a vector. It writes no more than it must, since it runs for each agent.
    #[inline]
    pub(crate) fn write_flat(&self, raw: &mut sys::PlanishTensor) {
        (raw.dtype, raw.rank, raw.shape[0], raw.data) = (self.dtype.0, 1, self.count() as i64, self.data);
    }

    /// # Safety
    /// It must come from the library and be on the CPU, and its elements must not change during `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: &sys::PlanishTensor) -> Self {
        let shape = raw.shape.map(|size| size as usize);
        let dtype = DType(raw.dtype);
        let tensor =
            Self { dtype, rank: raw.rank, shape, data: raw.data, _strings: None, elements: PhantomData };
        if dtype != DType::STRING {
            return tensor;
        }
        // SAFETY: the caller's promise. The library writes this list again each time that it is asked for it.
        let listed: Arc<[sys::PlanishBytes]> = unsafe { array(raw.data.cast(), tensor.count()) }.into();
        Self { data: listed.as_ptr().cast(), _strings: Some(listed), ..tensor }
    }

    /// The caller sees to the lifetime.
    #[inline]
    fn over<T>(dtype: DType, sizes: &[usize], elements: &[T]) -> Result<Self> {
        let rank = sizes.len();
        if rank > MAX_RANK {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("rank {rank} is above the limit of {MAX_RANK}"),
            ));
        }
        if sizes.iter().try_fold(1, |count: usize, &size| count.checked_mul(size)) != Some(elements.len()) {
            return Err(Error::invalid_input(format!(
                "the shape {sizes:?} does not hold {} elements",
                elements.len()
            )));
        }
        let mut shape = [0; MAX_RANK];
        shape[..rank].copy_from_slice(sizes);
        Ok(Self { dtype, rank, shape, data: elements.as_ptr().cast(), _strings: None, elements: PhantomData })
    }

    #[inline]
    fn count(&self) -> usize {
        self.shape().iter().product()
    }

    #[inline]
    fn expect(&self, dtype: DType) -> Result<()> {
        if self.dtype == dtype {
            return Ok(());
        }
        Err(Error::invalid_input(format!("the tensor holds {:?}, not {dtype:?}", self.dtype)))
    }
}

impl<'a, T: Element> From<&'a [T]> for Tensor<'a> {
    #[inline]
    fn from(elements: &'a [T]) -> Self {
        Self::new(&[elements.len()], elements).expect("any slice is a vector")
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Tensor<'a> {
    fn from(elements: &'a Vec<T>) -> Self {
        elements.as_slice().into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Tensor<'a> {
    fn from(elements: &'a [T; N]) -> Self {
        elements.as_slice().into()
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}{:?}", self.dtype, self.shape())
    }
}
