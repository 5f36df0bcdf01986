use super::*;
use crate::Error;

const UNIT: usize = 256;
/// No memory is here, so an allocator that touched its region would fault.
const BASE: u64 = 0x7000_0000_0100;

fn buddy(units: usize) -> Buddy<Cuda, Vec<u8>> {
    let bytes = units * UNIT + 17;
    Buddy::new(Block::new(Cuda(1), BASE, bytes), UNIT, vec![0xa5; ledger_bytes(bytes, UNIT)])
        .unwrap()
}

fn units_of(block: &Block<Cuda>) -> std::ops::Range<usize> {
    assert_eq!((block.address() - BASE) % UNIT as u64, 0);
    let start = (block.address() - BASE) as usize / UNIT;
    start..start + block.bytes().div_ceil(UNIT).max(1)
}

#[test]
fn blocks_never_overlap_accounts_are_exact_and_everything_merges() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let units = if seed % 4 == 0 { 1 << random.u32(0..9) } else { random.usize(1..400) };
        let (mut buddy, mut taken) = (buddy(units), vec![false; units]);
        let (mut blocks, mut peak) = (Vec::new(), 0);
        for _ in 0..300 {
            if blocks.is_empty() || random.u8(0..5) < 3 {
                let most = (units * UNIT) >> random.u32(0..7);
                let bytes = random.usize(0..=most);
                let count = bytes.div_ceil(UNIT).max(1);
                let mut runs = taken.windows(count).step_by(1 << count.ilog2());
                let has_room = runs.any(|run| !run.contains(&true));
                let block = buddy.allocate(bytes);
                assert_eq!(block.is_ok(), has_room, "seed {seed}: {bytes} bytes");
                let Ok(block) = block else { continue };
                assert!(!taken[units_of(&block)].contains(&true), "seed {seed}: overlap");
                taken[units_of(&block)].fill(true);
                blocks.push(block);
            } else {
                let block = blocks.swap_remove(random.usize(..blocks.len()));
                taken[units_of(&block)].fill(false);
                buddy.free(block);
            }
            let used = taken.iter().filter(|&&taken| taken).count() * UNIT;
            peak = used.max(peak);
            assert_eq!(buddy.usage(), Usage { capacity: units * UNIT, used, peak }, "seed {seed}");
        }
        blocks.into_iter().for_each(|block| buddy.free(block));
        assert_eq!(buddy.usage().used, 0);
        // A power of two is only found as one merged block.
        let largest = buddy.allocate(UNIT << units.ilog2()).unwrap();
        buddy.free(largest);
        assert_eq!(units_of(&buddy.allocate(units * UNIT).unwrap()), 0..units, "seed {seed}");
    }
}

#[test]
fn the_tail_of_a_block_serves_other_requests() {
    let mut buddy = buddy(16);
    let starts = [9, 4, 2, 1].map(|count| units_of(&buddy.allocate(count * UNIT).unwrap()).start);
    assert_eq!(starts, [0, 12, 10, 9]);
    assert!(matches!(buddy.allocate(1), Err(Error::OutOfMemory { needed: 1 })));
}

#[test]
fn impossible_requests_and_settings_are_errors() {
    assert!(buddy(8).allocate(usize::MAX).is_err());
    assert!(buddy(0).allocate(0).is_err());
    let region = || Block::new(Cpu, 0, 4096);
    assert!(Buddy::new(region(), 0, [0; 64]).is_err());
    assert!(Buddy::new(region(), 300, [0; 64]).is_err());
    assert!(Buddy::new(region(), 256, [0; 31]).is_err());
    assert!(Buddy::new(Block::new(Cpu, u64::MAX, 4096), 256, [0; 32]).is_err());
}

#[test]
#[should_panic = "another allocator"]
fn a_block_of_another_device_is_refused() {
    let mut buddy = buddy(4);
    let block = buddy.allocate(1).unwrap();
    buddy.free(Block::new(Cuda(0), block.address(), 1));
}

#[test]
fn a_heap_lends_what_its_region_was_sized_for() {
    let mut memory = vec![0xffu8; 70_000];
    let aligned = memory.as_ptr().align_offset(64);
    for capacity in [1, 1024, 5000, 32 * 1024, 33 * 1024] {
        let region = &mut memory[aligned..][..Heap::region_bytes(capacity)];
        assert_eq!(Heap::new(region).unwrap().allocate(capacity).unwrap().len(), capacity);
        let short = Heap::new(&mut region[1..]);
        assert!(short.is_err() || short.unwrap().allocate(capacity).is_err());
    }
}

#[test]
fn threads_share_a_heap() {
    let mut memory = vec![0u8; 100_000];
    let heap = &Heap::new(&mut memory[3..]).unwrap();
    std::thread::scope(|scope| {
        for mark in 1..=4 {
            scope.spawn(move || {
                for round in 0..200 {
                    let mut lease = heap.allocate(round * 37 % 5000).unwrap();
                    assert_eq!(lease.as_ptr().addr() % 64, 0);
                    lease.fill(mark);
                    std::thread::yield_now();
                    assert!(lease.iter().all(|&byte| byte == mark));
                }
            });
        }
    });
    assert_eq!(heap.usage().used, 0);
}
