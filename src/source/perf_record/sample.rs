//! A sample, with its chain, its branches and its copy of the stack.

use super::*;

const BRANCH_USER: u64 = 1;
const BRANCH_KERNEL: u64 = 1 << 1;
const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;

/// The DWARF number of each of perf's x86 registers. `IP` stands for the instruction pointer.
const X86_REGISTERS: [u16; 24] =
    [0, 3, 2, 1, 4, 5, 6, 7, IP, NO, NO, NO, NO, NO, NO, NO, 8, 9, 10, 11, 12, 13, 14, 15];
const IP: u16 = 32;
const NO: u16 = 99;

impl RecordLayout {
    /// Whether its samples have the address of one moment, and the callers of a later one.
    pub fn has_late_callers(&self) -> bool {
        self.is_precise && self.has(SAMPLE_CALLCHAIN) && !self.has_user_calls()
    }

    pub(super) fn sample(&self, misc: u32, mut bytes: Bytes) -> Option<(Origin, Parsed)> {
        let identifier = self.optional(SAMPLE_IDENTIFIER, &mut bytes)?;
        let ip = self.optional(SAMPLE_IP, &mut bytes)?.unwrap_or(0);
        let mut origin = self.origin(&mut bytes, true)?;
        origin.id = identifier.unwrap_or(origin.id);
        let period = self.optional(SAMPLE_PERIOD, &mut bytes)?.unwrap_or(self.fixed_period);
        let readings =
            if self.has(SAMPLE_READ) { readings(self.read_format, &mut bytes)? } else { Vec::new() };
        let mode = misc & sys::PERF_RECORD_MISC_CPUMODE_MASK;
        let in_kernel = mode == sys::PERF_RECORD_MISC_KERNEL;
        let Origin { cpu, task, .. } = origin;
        let mut sample = RawSample {
            event: self.event,
            cpu,
            task,
            period,
            frames: Vec::new(),
            kernel_frames: in_kernel.into(),
            cut: false,
            dump: None,
        };
        let length = self.optional(SAMPLE_CALLCHAIN, &mut bytes)?.unwrap_or(0);
        let (mut chain_again, mut chain_from_user) = (bytes, bytes);
        let chain = bytes.words(length)?;
        if !in_kernel && mode != sys::PERF_RECORD_MISC_USER {
            // The address is a guest's or a hypervisor's, and would get the name of whatever is
            // at the same one in the host. Nothing is mapped at 0.
            sample.frames.push(Address(0));
            return Some((origin, Parsed::Sample(sample, readings)));
        }
        let cookie = self.take_chain(ip, chain, &mut sample);
        if self.has(SAMPLE_REGS_USER) && (self.has(SAMPLE_STACK_USER) || self.has_stack_apart) {
            self.branches(&mut bytes)?;
            self.take_dump(&mut bytes, &mut sample)?;
        } else if self.has_user_calls()
            // A kernel thread has no user frames, whatever is left in the LBR.
            && (!in_kernel || chain_again.words(length)?.any(|address| address == CONTEXT_USER))
        {
            self.take_calls(self.branches(&mut bytes)?, &mut sample);
        }
        if self.excludes_kernel && (in_kernel || ip == 0) {
            undo_skid(&mut sample, chain_from_user.words(length)?);
        }
        Some(match cookie.filter(|_| readings.is_empty()) {
            Some(cookie) => (origin, Parsed::Deferring(sample, cookie)),
            None => (origin, Parsed::Sample(sample, readings)),
        })
    }

    /// Since Linux 6.16, `perf record --off-cpu` has the thread, the period and the chain in the raw data.
    pub fn embedded_sample(&self, body: &[u8], sample: RawSample) -> Option<RawSample> {
        if !self.has(SAMPLE_RAW) || self.has(SAMPLE_CALLCHAIN) {
            return Some(sample);
        }
        let before = SAMPLE_IDENTIFIER | (SAMPLE_RAW - 1) & !(SAMPLE_READ | SAMPLE_CALLCHAIN);
        let mut bytes = Bytes(body.get(self.bytes_of(before) + 4..)?);
        let (task, period, length) = (task(&mut bytes)?, bytes.u64()?, bytes.u64()?);
        let chain = bytes.words(length)?.filter(|&address| address < CONTEXT_FIRST);
        let mut frames: Vec<_> = chain.map(Address).collect();
        frames.resize(frames.len().max(1), Address(0));
        Some(RawSample { task, period, frames, kernel_frames: 0, dump: None, ..sample })
    }

    /// Returns the cookie, if the user frames are deferred.
    fn take_chain(
        &self,
        ip: u64,
        chain: impl ExactSizeIterator<Item = u64>,
        sample: &mut RawSample,
    ) -> Option<u64> {
        let in_kernel = sample.kernel_frames > 0;
        let own_context = if in_kernel { CONTEXT_KERNEL } else { CONTEXT_USER };
        sample.frames.reserve_exact(chain.len().max(1));
        sample.frames.push(Address(ip));
        // The chain's first address is the sampled one again.
        let (mut context, mut repeats_ip, mut walked) = (own_context, true, 0);
        for address in chain {
            if context == CONTEXT_USER_DEFERRED {
                sample.cut = true;
                return Some(address);
            } else if address >= CONTEXT_FIRST {
                context = address;
                continue;
            }
            walked += 1;
            let is_kernel =
                context == CONTEXT_KERNEL && in_kernel && sample.frames.len() == sample.kernel_frames;
            if (context == own_context && std::mem::take(&mut repeats_ip))
                || !(is_kernel || context == CONTEXT_USER)
            {
                continue;
            }
            sample.frames.push(Address(address));
            sample.kernel_frames += usize::from(is_kernel);
        }
        sample.cut = walked >= self.max_stack;
        None
    }

    /// Passes the raw data and the branch stack. Each branch is its source, its target and flags.
    fn branches<'a>(&self, bytes: &mut Bytes<'a>) -> Option<&'a [[u8; 24]]> {
        if self.has(SAMPLE_RAW) {
            let size = bytes.u32()?;
            bytes.take(size.into())?;
        }
        let Some(count) = self.optional(SAMPLE_BRANCH_STACK, bytes)? else { return Some(&[]) };
        let has = |field| u64::from(self.branch_fields & field != 0);
        bytes.take(8 * has(BRANCH_HW_INDEX))?;
        let branches = bytes.take(count.checked_mul(24)?)?;
        bytes.take(count * 8 * has(BRANCH_COUNTERS))?;
        Some(branches.as_chunks().0)
    }

    /// Whether the branches are the user's calls that have yet to return, as with `--call-graph lbr`.
    fn has_user_calls(&self) -> bool {
        self.has(SAMPLE_BRANCH_STACK)
            && self.branch_fields & BRANCH_CALL_STACK != 0
            && self.branch_fields & (BRANCH_USER | BRANCH_KERNEL) != BRANCH_KERNEL
    }

    /// Puts the calls, innermost first, in place of the callers that frame pointers gave.
    fn take_calls(&self, branches: &[[u8; 24]], sample: &mut RawSample) {
        let ends = branches.iter().filter_map(|branch| {
            let mut branch = Bytes(branch);
            branch.u64().zip(branch.u64())
        });
        // The kernel has the upper half of the addresses.
        let mut calls = ends.filter(|&(from, to)| from as i64 > 0 && to as i64 > 0).peekable();
        let Some(&(_, callee)) = calls.peek() else { return };
        sample.frames.resize(sample.kernel_frames + 1, Address(callee));
        // A caller is looked up one byte before its address, which is taken for a return address.
        sample.frames.extend(calls.map(|(call, _)| Address(call + 1)));
        // A full LBR has dropped the outermost calls. Where its depth is unknown, these are the usual ones.
        sample.cut =
            self.lbr_depth.map_or(matches!(branches.len(), 16 | 32..), |depth| branches.len() >= depth);
    }

    fn take_dump(&self, bytes: &mut Bytes, sample: &mut RawSample) -> Option<()> {
        let abi = bytes.u64()?;
        if abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_NONE) {
            return Some(());
        }
        let values = bytes.words(self.user_registers.count_ones().into())?;
        let Some(architecture) = self.architecture else {
            sample.cut = true;
            return Some(());
        };
        let is_64 = abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64);
        let values = values.map(|value| if is_64 { value } else { value & u64::from(u32::MAX) });
        let (mut ip, mut registers) = (Address(0), Registers::default());
        for (bit, value) in (0..64u16).filter(|bit| self.user_registers >> bit & 1 == 1).zip(values) {
            match if architecture.is_x86() {
                *X86_REGISTERS.get(usize::from(bit)).unwrap_or(&NO)
            } else {
                bit
            } {
                IP => ip = Address(value),
                number => registers.set(number, Some(value)),
            }
        }
        let room = self.optional(SAMPLE_STACK_USER, bytes)?;
        let copy = match room {
            // The rest of the copy is whatever was in the ring before.
            Some(size @ 1..) => Some(&bytes.take(size)?[..bytes.u64()?.min(size) as usize]),
            size => size.map(|_| &[][..]),
        };
        if is_64 || architecture.is_x86() {
            let architecture = if is_64 { architecture } else { Architecture::X86 };
            let has_stopped_short = copy.map(|copy| copy.len() as u64) < room;
            sample.dump = Some(
                StackDump {
                    has_stopped_short,
                    is_late: self.is_precise,
                    ..StackDump::new(architecture, ip, registers, copy)
                }
                .into(),
            );
        } else if sample.frames.len() <= sample.kernel_frames.max(1) {
            sample.frames.extend((sample.kernel_frames > 0).then_some(ip));
            sample.cut = true;
        }
        Some(())
    }
}

/// The interrupt for an event in user mode can land after the thread has entered the kernel. Its
/// address is then the kernel's, or on newer kernels 0.
fn undo_skid(sample: &mut RawSample, chain: impl Iterator<Item = u64>) {
    let in_chain = chain
        .skip_while(|&address| address != CONTEXT_USER)
        .nth(1)
        .filter(|&address| address < CONTEXT_FIRST);
    let user_ip = sample.dump.as_ref().map(|dump| dump.ip).or(in_chain.map(Address)).unwrap_or(Address(0));
    sample.frames.drain(..std::mem::take(&mut sample.kernel_frames));
    match sample.frames.first_mut() {
        Some(first) if *first == Address(0) => *first = user_ip,
        Some(_) => {}
        None => sample.frames.push(user_ip),
    }
}
