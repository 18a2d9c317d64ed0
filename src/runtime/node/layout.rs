//! Where V8 keeps things. It exports some of that for debuggers, and the rest goes by its version.

use std::ops::RangeInclusive;

/// Those of Node 20 to 26.
pub const VERSIONS: RangeInclusive<u64> = 11..=14;

/// The numbers of the types of objects.
#[derive(Clone)]
pub struct Types {
    pub bytecode: u16,
    pub code: u16,
    pub debug_info: u16,
    pub feedback: u16,
    pub functions: RangeInclusive<u16>,
    pub instructions: u16,
    pub interpreter_data: u16,
    pub oddball: u16,
    pub scope: u16,
    pub script: u16,
    pub shared: u16,
    pub shared_wrapper: Option<u16>,
    pub weak_array: u16,
    pub byte_arrays: [Option<u16>; 2],
}

/// Offsets are in bytes, and indexes in words.
#[derive(Clone)]
pub struct Layout {
    pub types: Types,
    pub function_shared: u64,
    pub shared_name: u64,
    pub shared_script: u64,
    pub scope_variables_index: u64,
    pub bytecode_data: u64,
    pub bytecode_positions: u64,
    /// The data for deoptimising, or a baseline function's bytecode. The positions follow it.
    pub code_data: u64,
    pub code_start: u64,
    pub code_size: u64,
    pub literals_index: u64,
    pub inlined_index: u64,
    /// Whether a position has two flags below its offset, rather than one in the sign.
    pub has_position_flags: bool,
}

impl Layout {
    /// `exported` gives the value of a `v8dbg_` constant.
    pub fn new(major: u64, exported: impl Fn(&str) -> Option<u64>) -> Option<Self> {
        (VERSIONS.contains(&major) && exported("TaggedSize")? == 8).then_some(())?;
        let kind = |name: &str| u16::try_from(exported(&format!("type_{name}_TYPE"))?).ok();
        let field = |names: &[&str]| names.iter().find_map(|name| exported(&format!("class_{name}")));
        let first_function = kind("JSFunction__JS_FUNCTION")?;
        let last_function =
            exported("LastJSFunctionType").map_or(first_function.saturating_add(16), |last| last as u16);
        let has_wrapper = field(&["BytecodeArray__wrapper__Tagged_BytecodeWrapper_"]).is_some();
        Some(Self {
            types: Types {
                bytecode: kind("BytecodeArray__BYTECODE_ARRAY")?,
                code: kind("Code__CODE")?,
                debug_info: kind("DebugInfo__DEBUG_INFO")?,
                feedback: kind("FeedbackVector__FEEDBACK_VECTOR")?,
                functions: first_function..=last_function,
                instructions: kind("InstructionStream__INSTRUCTION_STREAM")?,
                interpreter_data: kind("InterpreterData__INTERPRETER_DATA")?,
                weak_array: kind("WeakFixedArray__WEAK_FIXED_ARRAY")?,
                oddball: kind("Oddball__ODDBALL")?,
                scope: kind("ScopeInfo__SCOPE_INFO")?,
                script: kind("Script__SCRIPT")?,
                shared: kind("SharedFunctionInfo__SHARED_FUNCTION_INFO")?,
                shared_wrapper: kind("SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER"),
                byte_arrays: ["ByteArray__BYTE_ARRAY", "TrustedByteArray__TRUSTED_BYTE_ARRAY"].map(kind),
            },
            function_shared: field(&["JSFunction__shared__SharedFunctionInfo"])?,
            shared_name: field(&[
                "SharedFunctionInfo__name_or_scope_info__Object",
                "SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
                "SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
            ])?,
            shared_script: field(&[
                "SharedFunctionInfo__script_or_debug_info__HeapObject",
                "SharedFunctionInfo__script__Tagged_HeapObject_",
            ])?,
            scope_variables_index: exported("scopeinfo_idx_first_vars")?,
            bytecode_data: field(&["BytecodeArray__data__uintptr_t"])?,
            bytecode_positions: if has_wrapper { 24 } else { 32 },
            code_data: field(&["Code__deoptimization_data__FixedArray"]).unwrap_or(8),
            code_start: field(&["Code__instruction_start__Address"]).unwrap_or(40),
            code_size: field(&["Code__instruction_size__int"]).unwrap_or(56),
            literals_index: exported("DeoptimizationDataLiteralArrayIndex")?,
            inlined_index: exported("DeoptimizationDataInliningPositionsIndex")?,
            has_position_flags: major >= 14,
        })
    }
}
