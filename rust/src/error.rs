use std::fmt;

use crate::sys;
use crate::text::{array, owned_text};

/// What every call that can fail returns.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! error_codes {
    ($($name:ident = $constant:ident,)*) => {
        /// The kind of an [`Error`]. The manual's page on limits and errors describes each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum ErrorCode {
            $($name,)*
            /// From a later release of the library.
            Other(i32),
        }

        impl ErrorCode {
            fn from_raw(code: i32) -> Self {
                match code {
                    $(sys::$constant => Self::$name,)*
                    other => Self::Other(other),
                }
            }
        }
    };
}

error_codes! {
    FileNotFound = PLANISH_ERROR_FILE_NOT_FOUND,
    IsADirectory = PLANISH_ERROR_IS_A_DIRECTORY,
    FileExists = PLANISH_ERROR_FILE_EXISTS,
    IoError = PLANISH_ERROR_IO_ERROR,
    EmptyFile = PLANISH_ERROR_EMPTY_FILE,
    TruncatedFile = PLANISH_ERROR_TRUNCATED_FILE,
    GitLfsPointer = PLANISH_ERROR_GIT_LFS_POINTER,
    HtmlPage = PLANISH_ERROR_HTML_PAGE,
    PytorchCheckpoint = PLANISH_ERROR_PYTORCH_CHECKPOINT,
    UnknownFormat = PLANISH_ERROR_UNKNOWN_FORMAT,
    InvalidModel = PLANISH_ERROR_INVALID_MODEL,
    ExternalData = PLANISH_ERROR_EXTERNAL_DATA,
    UnsupportedOperator = PLANISH_ERROR_UNSUPPORTED_OPERATOR,
    InvalidNode = PLANISH_ERROR_INVALID_NODE,
    MissingPlugin = PLANISH_ERROR_MISSING_PLUGIN,
    InvalidOption = PLANISH_ERROR_INVALID_OPTION,
    InvalidInput = PLANISH_ERROR_INVALID_INPUT,
    DamagedEngine = PLANISH_ERROR_DAMAGED_ENGINE,
    IncompatibleEngine = PLANISH_ERROR_INCOMPATIBLE_ENGINE,
    BackendUnavailable = PLANISH_ERROR_BACKEND_UNAVAILABLE,
    WorkspaceExceeded = PLANISH_ERROR_WORKSPACE_EXCEEDED,
    LimitExceeded = PLANISH_ERROR_LIMIT_EXCEEDED,
    OutOfMemory = PLANISH_ERROR_OUT_OF_MEMORY,
    ContextBusy = PLANISH_ERROR_CONTEXT_BUSY,
    Cancelled = PLANISH_ERROR_CANCELLED,
    Timeout = PLANISH_ERROR_TIMEOUT,
    RunFailed = PLANISH_ERROR_RUN_FAILED,
    Internal = PLANISH_ERROR_INTERNAL,
}

/// One problem, and the node that has it if any does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Its kind.
    pub code: ErrorCode,
    /// What is wrong.
    pub message: String,
    /// The node's position in its graph in the file.
    pub node_index: Option<usize>,
    /// The node's name, which may be empty.
    pub node_name: String,
    /// The node's operator.
    pub op: String,
    /// The version of that operator's domain.
    pub opset: i64,
    /// The subgraphs and functions around the node, outermost first.
    pub path: Vec<String>,
}

/// Why a call failed. It displays as all of its diagnostics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(String, Vec<Diagnostic>)>);

impl Error {
    /// That of the first diagnostic.
    pub fn code(&self) -> ErrorCode {
        self.diagnostics()[0].code
    }

    /// There is at least one. A failed build has one for each node at fault.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0.1
    }

    #[cold]
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let message = message.into();
        let (node_name, op, path) = Default::default();
        let diagnostic =
            Diagnostic { code, message: message.clone(), node_index: None, node_name, op, opset: 0, path };
        Self(Box::new((message, vec![diagnostic])))
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidInput, message)
    }

    /// # Safety
    /// It must be an error of the library's.
    #[cold]
    pub(crate) unsafe fn copy_of(raw: *const sys::PlanishError) -> Self {
        // SAFETY: the error owns its diagnostics and their strings, none of which is null.
        unsafe {
            let diagnostics =
                (0..).map_while(|i| sys::planish_error_diagnostic(raw, i).as_ref()).map(|each| Diagnostic {
                    code: ErrorCode::from_raw(each.code),
                    message: owned_text(each.message),
                    node_index: each.node_index.try_into().ok(),
                    node_name: owned_text(each.node_name),
                    op: owned_text(each.op),
                    opset: each.opset,
                    path: array(each.path, each.path_count).iter().map(|&part| owned_text(part)).collect(),
                });
            Self(Box::new((owned_text(sys::planish_error_message(raw)), diagnostics.collect())))
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.0)
    }
}

impl std::error::Error for Error {}

/// # Safety
/// It must be what a function of the library has just returned. It is freed here.
#[inline]
pub(crate) unsafe fn check(raw: *mut sys::PlanishError) -> Result<()> {
    if raw.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe {
        let error = Error::copy_of(raw);
        sys::planish_error_free(raw);
        Err(error)
    }
}
